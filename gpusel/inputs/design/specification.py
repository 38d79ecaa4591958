"""A formula, resolved against a frame's names and kinds: the first step towards a Design.

The steps work alike on one frame and on the chunks of a stream:

    spec = specify(formula, first_chunk, options)
    table = spec.complete_rows(chunk, start)
    summary = ColumnSummary.of(spec, table)     # merged over all chunks, if spec.learns
    coding = FrameCoding(spec, summary)
    design = coding.design(rows)
    block = coding.block(table)                 # for each chunk, in every pass
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from gpusel.errors import InputError
from gpusel.inputs.design.choices import Choices, read_choices
from gpusel.inputs.design.mentions import mentioned_columns
from gpusel.inputs.design.options import DesignOptions, as_names
from gpusel.inputs.formula.algebra import Expansion, Product
from gpusel.inputs.formula.evaluation import check_calls, declared_columns, is_factor, learns
from gpusel.inputs.formula.functions import DECLARATIONS
from gpusel.inputs.formula.gaps import tested_columns, tolerated_columns
from gpusel.inputs.formula.syntax import DOT, Call, Node, bare, columns_of, parse, spell
from gpusel.inputs.frames.classes import classes_in, refuse_two_levels
from gpusel.inputs.frames.frames import Frame, as_frame
from gpusel.inputs.frames.screening import Screen
from gpusel.inputs.frames.table import (
    OFFSET,
    WEIGHTS,
    Argument,
    FilledTruths,
    Key,
    Labels,
    Table,
    codes_key,
    gaps_key,
    gaps_of,
)
from gpusel.inputs.frames.times import NUMBERS, UNRECORDED


@dataclass(frozen=True)
class Specification:
    """What a call fits, and how it reads each column. It is known before the rows are read.

    A variable is a column or an expression, such as log(x), and a term is a product of variables.
    """

    terms: dict[str, Product]
    """The candidates by name, in R's order, without the excluded ones."""
    responses: dict[str, Node] | Argument
    offsets: tuple[Node, ...]
    """Those in the formula or named by the keyword. Values come under the key OFFSET."""
    columns: tuple[str, ...]
    """All that has to be read."""
    categorical: frozenset[str]
    """The columns that are read as categories. Every other must hold numbers, in every chunk."""
    unnamed: frozenset[str]
    """The categorical columns that only the dot offers, among which may be an identifier."""
    choices: Choices
    screen: Screen
    intercept: bool
    hierarchy: bool
    all_levels: bool
    offset_as_values: bool
    shift: bool = False
    """Whether powers may be made about other origins."""
    codes: frozenset[str] = frozenset()
    """The categorical columns that the keyword `factors` names."""
    twofold: frozenset[str] = frozenset()
    """The columns that are used both as numbers and as categories."""
    dates: frozenset[str] = frozenset()
    """The columns whose numbers are days."""
    fills: dict[str, float] | None = None
    """With missing="fill", the medians of the `numeric_candidates`, once they are known."""
    time_kinds: dict[str, str] | None = None
    """The kind of each of the `dates`, if any. Results that earlier versions stored lack it."""
    truths: frozenset[str] | None = None
    """With missing="fill", any columns of true and false that a function may use as numbers."""
    class_response: Node | None = None
    """A binomial response that is a factor, whose two levels are learned from the rows."""

    @property
    def as_written(self) -> frozenset[str]:
        """The columns whose cells are read as text, so that a file's 1.10 is not 1.1."""
        # `twofold` has the columns that serve both as numbers and as categories.
        return self.categorical | self.twofold

    @property
    def numeric_candidates(self) -> list[str]:
        """The candidates' columns that count as numbers, at least in some term."""
        # Columns of true and false are categorical, but a function may take them as numbers.
        only_levels = self.categorical.difference(self.truths or ())
        # The screen's `roles` are the columns of the responses, weights and offsets.
        return [n for n in self.columns if n not in only_levels and n not in self.screen.roles]

    @cached_property
    def variables(self) -> list[Node]:
        """The variables of all the terms, each once, in their order."""
        return list(dict.fromkeys(variable for term in self.terms.values() for variable in term))

    @cached_property
    def tested(self) -> frozenset[str]:
        """The columns whose gaps is.na() asks about."""
        return frozenset(name for variable in self.variables for name in tested_columns(variable))

    @cached_property
    def factors(self) -> frozenset[Node]:
        """The variables that are categorical."""
        return frozenset(v for v in self.variables if is_factor(v, self.categorical))

    @property
    def with_levels(self) -> list[Node]:
        """The factors in their order, and then the response if it is one."""
        factors = [variable for variable in self.variables if variable in self.factors]
        return factors if self.class_response is None else [*factors, self.class_response]

    @cached_property
    def learners(self) -> list[Node]:
        """The variables whose coding depends on a whole numeric column, such as splines.

        Responses that may be missing are not among them, since each learns from its own rows.
        """
        responses = () if self.screen.optional else self._response_nodes
        nodes = (*self.variables, *responses, *self.offsets)
        return [node for node in nodes if isinstance(node, Call) and learns(node)]

    @property
    def learns_numbers(self) -> bool:
        """Whether some number in a coded row depends on the other rows."""
        return self.screen.fills or bool(self.learners) or any(map(learns, self._response_nodes))

    @property
    def _response_nodes(self) -> list[Node]:
        """The responses' expressions. A response that came as values has none."""
        return [] if isinstance(self.responses, Argument) else list(self.responses.values())

    @cached_property
    def _amounts(self) -> frozenset[str]:
        """The columns that are responses, weights or offsets, or go into one as numbers."""
        numeric = set(self.columns) - self.categorical - self.twofold
        return frozenset(numeric.intersection(self.screen.roles))

    @property
    def learned_from(self) -> list[Key]:
        """The columns that the learners read, and the weights, which say what rows count."""
        weights = [self.screen.weights] if self.screen.weights and self.learners else []
        return [*_read_by(self.learners), *weights]

    @property
    def summarised(self) -> list[Key]:
        """The columns that a ColumnSummary reads."""
        names = _read_by(self.with_levels)
        # A column that serves as numbers too has its categories under a key of their own.
        return [*names, *map(codes_key, self.twofold.intersection(names)), *self.learned_from]

    @property
    def learns(self) -> bool:
        """Whether all the rows must be summarised before any can be coded."""
        return bool(self.with_levels or self.learners)

    def read(self, frame: Frame, names: Collection[str]) -> Table:
        """Some columns of the data or of one of its chunks, each as what the formula needs.

        A column that holds another kind of value than it did in the first chunk is refused.
        """
        # A response, a weight or an offset must not have a categorical type.
        for name in self._amounts.intersection(names):
            frame.refuse_categories(name)
        table = self._read(frame, names, {})
        for name, kind in self._kinds(frame, names).items():
            frame.check_chunk_kind(name, kind)
        return table

    def read_new(
        self, frame: Frame, names: Collection[str], levels: Mapping[Node, Sequence[str]]
    ) -> Table:
        """Some columns of the rows to predict. `levels` are those of the fit's factors.

        The levels are passed on by column, so that a new cell can be read as the level that it
        means. A column of another kind than in the fit, such as numbers for dates, is refused.
        """
        frame.adopt_spellings(self.columns)
        known: dict[str, list[str]] = {}
        for factor, own in levels.items():
            for name in columns_of(factor):
                known.setdefault(name, []).extend(own)
        table = self._read(frame, names, known)
        for name, kind in self._kinds(frame, names).items():
            frame.check_new_kind(name, kind)
        return table

    def _kinds(self, frame: Frame, names: Collection[str]) -> dict[str, str]:
        """For each numeric column that holds times, in the fit or in `frame`, its kind in the fit.

        Only the columns `names` are looked at. The callers refuse a frame whose column is of
        another kind, such as numbers where the fit had dates.
        """
        if self.time_kinds is None:  # no kind is known, so any time may stand for any other
            timed = self.dates.symmetric_difference(frame.dates)
            fitted = dict.fromkeys(self.dates, UNRECORDED)
        else:
            timed = self.dates.union(frame.dates)
            fitted = self.time_kinds
        timed -= self.categorical
        return {name: fitted.get(name, NUMBERS) for name in names if name in timed}

    def _read(
        self, frame: Frame, names: Collection[str], known: Mapping[str, Sequence[str]]
    ) -> Table:
        """Read the columns `names`, with dates and times in the sense that they had in the fit.

        `known` has the fit's levels of each categorical column. A column that serves both as
        numbers and as categories is read twice.
        """
        if self.time_kinds is None:  # the version that stored this read 36:15 as 36 hours
            for name in self.dates.intersection(names):
                frame.trust_times(name)
        else:
            for name in self.time_kinds.keys() & names:
                frame.assume_order(name, self.time_kinds[name])
        table = frame.table(names, self.as_written, known)
        for name in self.twofold.intersection(names):
            table.columns[codes_key(name)] = table.columns[name]
            table.columns[name] = frame.numbers(name, coded=True)
        return table

    def complete_rows(self, chunk: Any, start: int = 0) -> Table:
        """The usable rows of a frame, whose first row is number `start` of the data."""
        return self.screen.complete(self.read(as_frame(chunk, start), self.columns))

    def filled(self, table: Table) -> Table:
        """The table with the candidates' gaps filled, if `missing="fill"` asks for that.

        A number gets its column's median, and a factor the level "(missing)".
        """
        if self.fills is None:
            return table
        columns: dict[Any, Any] = dict(table.columns)
        for name in self.tested.intersection(columns):  # is.na() must still see the gaps
            columns[gaps_key(name)] = Labels.of_truths(gaps_of(columns[name]))
        for key, column in columns.items():
            # The formula deals with these columns' gaps itself, through is.na().
            if key in (self.screen.tolerated or ()):
                continue
            # Labels that have a median are truth values, which a function uses as numbers.
            if isinstance(column, Labels) and key in self.fills:
                columns[key] = FilledTruths.of_labels(column, self.fills[key])
            elif isinstance(column, Labels) and key not in self.screen.roles:
                columns[key] = column.filled()
            elif key in self.fills:
                gaps = np.isnan(column)
                if gaps.any():
                    columns[key] = np.where(gaps, np.float64(self.fills[key]), column)
        return Table(columns, table.positions, table.index)


def specify(
    formula: str | Sequence[str] | Argument, data: Any, options: DesignOptions
) -> Specification:
    """Resolve a formula against `data`, which is a frame or a stream's first chunk.

    In place of a formula, names of columns or an Argument give the responses, and all other columns
    are the candidates.
    """
    try:
        return _specify(formula, as_frame(data), options)
    except RecursionError:
        raise InputError("The formula is nested too deeply. Simplify it.") from None


def _specify(
    formula: str | Sequence[str] | Argument, frame: Frame, options: DesignOptions
) -> Specification:
    """The work of `specify`: find the responses, the terms, each column's kind and the Screen."""
    # 1. The columns that are no candidates: those of the responses, offsets and weights.
    frame.adopt_spellings(mentioned_columns(formula, frame, options))
    responses, right = _sides(formula, frame)
    outcomes = [] if isinstance(responses, Argument) else list(responses.values())
    options.check_responses(len(responses.columns if isinstance(responses, Argument) else outcomes))
    weights_column = [options.weights] if isinstance(options.weights, str) else []
    expansion = Expansion(right)
    offsets: list[Node] = list(expansion.offsets)
    if isinstance(options.offset, str):
        offsets.append(options.offset)
    role_nodes = [*outcomes, *offsets, *weights_column]
    role_columns = _read_by(role_nodes)

    # 2. The terms, with the dot standing for all other columns.
    reserved = {*as_names(options.reserve), *frame.reserved}
    if expansion.has_dot:
        taken = reserved.union(role_columns)
        expansion = Expansion(right, [name for name in frame.names if name not in taken])
    _check_variables(frame, expansion, outcomes, offsets)
    terms, choices = _offered_terms(expansion, frame, options, reserved)
    variables = list(dict.fromkeys(variable for term in terms.values() for variable in term))
    inputs = _read_by(variables)
    columns = inputs | role_columns

    # 3. Which columns are categories: those declared so, and text that need not be a number.
    declared, twofold = declared_columns([*variables, *role_nodes])
    numeric = {node for node in role_nodes if isinstance(node, str)}
    class_response = _class_response(outcomes, frame, options)
    if isinstance(class_response, str):
        numeric.remove(class_response)
        declared.add(class_response)
    codes = _checked_codes(frame, options, numeric)
    declared.update(codes)
    categorical = {
        name
        for name in columns
        if name in declared or (frame.holds_categories(name) and name not in numeric)
    }
    dates = frame.dates.intersection(columns) - categorical

    # 4. Which rows can be used.
    weights: Key | None = None
    if options.weights is not None:
        weights = options.weights if weights_column else WEIGHTS
    of_responses = [responses] if isinstance(responses, Argument) else _read_by(outcomes)
    # The responses that are columns as they stand, unlike log(y).
    plain = [responses] if isinstance(responses, Argument) else numeric.intersection(outcomes)
    only_of_responses = {key for key in of_responses if key not in inputs}
    roles = frozenset([*of_responses, *role_columns, WEIGHTS, OFFSET])
    screen = options.screen(weights, only_of_responses, roles, tuple(plain))
    # Gaps that the formula tests by is.na() cost no rows, except in a response or the like.
    tolerated = tolerated_columns(variables).difference(role_columns)
    if tolerated:
        screen = replace(screen, tolerated=tolerated)

    return Specification(
        terms=terms,
        responses=responses,
        offsets=tuple(offsets),
        columns=tuple(columns),
        categorical=frozenset(categorical),
        unnamed=frozenset(categorical.difference(declared, expansion.written)),
        choices=choices,
        screen=screen,
        intercept=options.intercept and expansion.intercept,
        hierarchy=options.hierarchy,
        all_levels=options.all_levels,
        offset_as_values=options.offset is not None and not isinstance(options.offset, str),
        shift=options.shift,
        codes=frozenset(categorical.intersection(codes)),
        twofold=frozenset(twofold - categorical),
        dates=frozenset(dates),
        time_kinds={name: frame.kind(name) for name in sorted(dates)} or None,
        truths=_truths(frame, variables, categorical) if options.missing == "fill" else None,
        class_response=class_response,
    )


def _offered_terms(
    expansion: Expansion, frame: Frame, options: DesignOptions, reserved: set[str]
) -> tuple[dict[str, Product], Choices]:
    """The formula's terms by name, less the excluded ones, and the call's choices among them.

    `expansion` is the right-hand side, multiplied out. `reserved` has the columns that serve
    another purpose, such as that of `by`, and which the dot has therefore left out.
    """
    terms = _named(expansion.terms)
    already_out = reserved.difference(terms)
    if already_out:  # to exclude these as well is no mistake
        exclude = [name for name in as_names(options.exclude) if name not in already_out]
        options = replace(options, exclude=exclude)
    respell = partial(_respelled, terms, as_names(options.factors), frame)
    choices = read_choices(list(terms), options, respell)
    offered = {name: term for name, term in terms.items() if name not in choices.exclude}
    return offered, choices


def _checked_codes(frame: Frame, options: DesignOptions, numeric: set[str]) -> list[str]:
    """The columns that the keyword `factors` names, whose values are codes of categories.

    Each must be in the frame, and not among `numeric`, the responses, weights and offsets.
    """
    codes = as_names(options.factors)
    for name in codes:
        frame.check_name(name)
        if name in numeric:
            raise InputError(
                f"factors names {name!r}, but a response, weight or offset is a number."
            )
    return codes


def _class_response(outcomes: list[Node], frame: Frame, options: DesignOptions) -> Node | None:
    """The response, if it is a factor whose two levels a binomial model has to learn.

    `outcomes` has the responses' expressions. In any other family, text of two levels is refused.
    Truth values and tests such as I(y > 0) do not count: they are 0 and 1 without a pass over the
    rows.
    """
    if len(outcomes) != 1:
        return None
    (response,) = outcomes
    if not isinstance(response, str):
        inner = bare(response)
        is_declared = isinstance(inner, Call) and inner.function in DECLARATIONS
        return response if options.binomial and is_declared and not learns(response) else None
    classes = classes_in(frame, response)
    if not options.binomial:
        refuse_two_levels(response, classes)
        return None
    return response if classes is not None or response in as_names(options.factors) else None


def _truths(frame: Frame, variables: list[Node], categorical: set[str]) -> frozenset[str] | None:
    """The columns of true and false that some function takes, and so may use as numbers."""
    calls = [variable for variable in variables if isinstance(variable, Call)]
    arguments = categorical.intersection(_read_by(calls))
    return frozenset(filter(frame.holds_truths, arguments)) or None


def _sides(
    formula: str | Sequence[str] | Argument, frame: Frame
) -> tuple[dict[str, Node] | Argument, Node]:
    """The responses by name, and the right-hand side.

    Names of columns, or an Argument for a response that came as values, may take the formula's
    place. The right-hand side is then the dot, which stands for all other columns.
    """
    if isinstance(formula, Argument):
        return formula, DOT
    if not isinstance(formula, str):
        return {name: name for name in formula}, DOT
    match parse(formula, frame):
        case Call("~", (Call("cbind", responses, ()), right)):
            return {name_of((node,)): node for node in responses}, right
        case Call("~", (response, right)):
            return {name_of((response,)): response}, right
    raise InputError(f"The formula {formula!r} has no response. Write one before ~, as in 'y ~ .'.")


def _read_by(nodes: Sequence[Node]) -> dict[str, None]:
    """The columns that these expressions read, each once and in order, as a dict's keys."""
    return dict.fromkeys(name for node in nodes for name in columns_of(node))


def _check_variables(
    frame: Frame, expansion: Expansion, outcomes: list[Node], offsets: list[Node]
) -> None:
    """Refuse unknown functions and columns, and a response that is also a term."""
    for node in (*outcomes, *offsets):
        check_calls(node, is_term=False)
    for node in expansion.written:
        check_calls(node)
    for name in _read_by([*outcomes, *offsets, *expansion.written]):
        frame.check_name(name)
    for node in set(outcomes).intersection(term[0] for term in expansion.terms if len(term) == 1):
        raise InputError(f"The response {spell(node)} is also a term. Remove it from the right.")


def name_of(term: Product) -> str:
    """A term's name in results. It is R's label, but a column on its own has no backticks."""
    return term[0] if len(term) == 1 and isinstance(term[0], str) else spell_term(term)


def spell_term(term: Product) -> str:
    """A term as a formula writes it, such as a:log(b)."""
    return ":".join(map(spell, term))


def _named(terms: list[Product]) -> dict[str, Product]:
    """The terms by name. A column called a:b keeps its backticks beside the interaction a:b."""
    names = list(map(name_of, terms))
    # A plain column's term is (name,). Any other term is computed.
    computed = {name for name, term in zip(names, terms, strict=True) if term != (name,)}
    by_name = {}
    for name, term in zip(names, terms, strict=True):
        clashes = term == (name,) and name in computed
        by_name[spell_term(term) if clashes else name] = term
    return by_name


def _respelled(terms: dict[str, Product], codes: list[str], frame: Frame, name: str) -> str | None:
    """The name of the one of the `terms` that a keyword's `name` means, or None.

    The order of the variables does not matter, so b:a means a:b. `codes` has the columns of the
    keyword `factors`. A printed formula calls such a column factor(race), so that means race.
    """
    try:
        # Text that cannot be parsed, or that is not exactly one term, raises a ValueError.
        (meant,) = Expansion(parse(name, frame)).terms
    except ValueError:
        return None
    printed: dict[Node, Node] = {Call("factor", (code,)): code for code in codes}
    for variables in (set(meant), {printed.get(variable, variable) for variable in meant}):
        for other, term in terms.items():
            if set(term) == variables:
                return other
    return None
