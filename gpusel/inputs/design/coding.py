"""How a frame's rows become a formula's columns.

A term stands for all that its variables can fit together. A factor in it is coded by contrasts
only if the term without that factor is a parent, and so is in every model that holds the term.
No model's span can then depend on a reference level.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np

from gpusel.errors import InputError, listed
from gpusel.inputs.design.design import Design, Encoded
from gpusel.inputs.design.new_data import new_frame, new_offset, write_formula
from gpusel.inputs.design.rows import Block, Rows
from gpusel.inputs.design.shift import Shift, find_shift
from gpusel.inputs.design.specification import Specification, name_of, spell_term
from gpusel.inputs.design.summary import ColumnSummary
from gpusel.inputs.design.terms import CONSTANT, Term, Terms
from gpusel.inputs.formula.algebra import MOST_MADE_COLUMNS, Product, too_many_columns
from gpusel.inputs.formula.evaluation import Evaluator, is_factor
from gpusel.inputs.formula.functions import multiply
from gpusel.inputs.formula.hierarchy import find_parents
from gpusel.inputs.formula.powers import CodedTerm, read_powers
from gpusel.inputs.formula.syntax import Call, Node, columns_of, spell
from gpusel.inputs.frames.census import Census
from gpusel.inputs.frames.classes import check_two_levels
from gpusel.inputs.frames.screening import Screen
from gpusel.inputs.frames.table import MISSING, OFFSET, Argument, Table
from gpusel.inputs.frames.times import TWO_PARTS
from gpusel.memory import check_columns


class _Recipe(NamedTuple):
    """The columns of one of the formula's terms. The hidden constant has no variables."""

    variables: Product
    skips: tuple[bool, ...]
    """For each variable, whether it is a factor that has no column for its first level."""
    width: int


class FrameCoding:
    """A Specification and what was learned from the rows."""

    spelled: frozenset[Node] = frozenset()
    classes: tuple[str, ...] | None = None
    """The two levels of a response that is a factor. They are coded as 0 and 1."""

    def __init__(
        self, spec: Specification, summary: ColumnSummary, inputs: Sequence[str] = ()
    ) -> None:
        """`inputs` names the columns of new data that comes as an array."""
        self.spec, self.inputs, self.backend = spec, inputs, spec.screen.backend
        self.levels, self.learned = summary.conclude(spec)
        self.spelled = summary.spelled
        if spec.class_response is not None:
            self.classes = self.levels.pop(spec.class_response)
            check_two_levels(self.responses[0], self.classes)
        products = list(spec.terms.values())
        pure = [spec.factors.issuperset(term) for term in products]
        hidden = not spec.intercept and not spec.all_levels and any(pure)
        margins = {frozenset(), *map(frozenset, products)} if spec.factors else set()
        self.recipes = [_Recipe((), (), 1)] * hidden + [self._recipe(t, margins) for t in products]
        self._check_width()
        self.shift: Shift | None = None

        items, names = [Term((), (0,))] * hidden, [CONSTANT] * hidden
        parents = find_parents(tuple(products), spec.factors, spec.hierarchy)
        firsts, suffixes = [], self.level_suffixes()
        for t, (name, recipe) in enumerate(zip(spec.terms, self.recipes[hidden:], strict=True)):
            columns = tuple(range(len(names), len(names) + recipe.width))
            above = (0,) * (hidden and pure[t]) + tuple(p + hidden for p in parents[t])
            items.append(Term((name,), columns, above))
            names += self._column_names(name, recipe, suffixes)
            if hidden and recipe.skips == (True,):
                firsts.append((name + suffixes[recipe.variables[0]][0], columns))
        self.owners = [t for t, term in enumerate(items) for _ in term.columns]
        terms = Terms(tuple(items), tuple(names), (), 0 if hidden else None, tuple(firsts))
        self.terms = spec.choices.arrange(terms)

    @property
    def responses(self) -> tuple[str, ...]:
        responses = self.spec.responses
        return responses.columns if isinstance(responses, Argument) else tuple(responses)

    @property
    def weights_column(self) -> str | None:
        weights = self.spec.screen.weights
        return weights if isinstance(weights, str) else None

    @property
    def tests_response(self) -> bool:
        """Whether the one response is a test such as I(y > 0), and so only 0 and 1."""
        responses = self.spec.responses
        return isinstance(responses, dict) and all(is_factor(n, ()) for n in responses.values())

    @property
    def note(self) -> str:
        dates = listed(sorted(self.spec.dates))
        if not dates:
            return ""
        note = f"Counted in days, and dates from 1970-01-01: {dates}."
        # Short race times, such as 19:05, look just like times of day.
        clocks = [name for name, kind in (self.spec.time_kinds or {}).items() if kind == TWO_PARTS]
        return f"{note} Read as hours and minutes: {listed(clocks)}." if clocks else note

    def level_suffixes(self) -> Mapping[Node, Sequence[str]]:
        """What each level adds to its factor's name: itself, as in R, unless names would clash.

        Level 1 of x1 beside a column x11 becomes x1[1], since results are looked up by name.
        """
        made = [name_of((v,)) + level for v, levels in self.levels.items() for level in levels]
        if not made or len(set(made).difference(self.spec.columns, self.inputs)) == len(made):
            return self.levels
        return {v: [f"[{level}]" for level in levels] for v, levels in self.levels.items()}

    def design(
        self, rows: Rows, census: Census, sample: Callable[[], Table] | None = None
    ) -> Design:
        """It settles the origin of powers, where a sample of complete rows may save a pass."""
        spec, names, terms, start = self.spec, self.terms.column_names, [], 0
        for variables, skips, width in self.recipes:
            terms.append(CodedTerm(variables, skips, range(start, start := start + width)))
        free_origin = spec.intercept and spec.hierarchy and not spec.all_levels
        free_origin &= spec.choices.max_vif is None  # another origin would change the VIFs
        powers = read_powers(tuple(terms), names, spec.factors, free_origin)
        if spec.shift and powers and powers.movable:
            block = None
            with suppress(InputError):  # the pass itself reports a bad cell, with its row
                block = self.block(table) if sample and (table := sample()) else None
            self.shift = find_shift(powers, rows, self.backend, block)
        about = self.responses, spec.intercept, self.backend, self.shift, powers
        return Design(self.terms, rows, self, *about, census=census)

    def block(self, table: Table) -> Block:
        """Code complete rows."""
        spec, evaluator = self.spec, Evaluator(self.spec.filled(table), self.learned)
        if isinstance(spec.responses, Argument):
            y = table.columns[spec.responses]
        else:
            y = np.column_stack([self._response(evaluator, n) for n in spec.responses.values()])
        weights = spec.screen.weights and table.columns[spec.screen.weights]
        offsets = [*spec.offsets, *[OFFSET] * spec.offset_as_values]
        offset = sum(self.backend.asarray(evaluator.numbers(node)) for node in offsets)
        x = self._matrix(evaluator, self.recipes)
        return Block(
            self.backend.asarray(self.shift.apply(x, range(x.shape[1])) if self.shift else x),
            self.backend.asarray(y),
            None if weights is None else self.backend.asarray(weights),
            offset if offsets else None,
        )

    def encode(
        self, new: Any, terms: Sequence[int], offset: Any = None, unseen: str = "raise"
    ) -> Encoded:
        recipes = self._chosen(terms)
        frame = new_frame(new, self.inputs)
        offset = new_offset(offset, len(frame), self.spec.offset_as_values, self.backend, frame)
        # Values replace the offset's columns, unless the fit had both.
        offsets = self.spec.offsets if offset is None or self.spec.offset_as_values else ()
        nodes = [*(v for recipe in recipes for v in recipe.variables), *offsets]
        names = dict.fromkeys(name for node in nodes for name in columns_of(node))
        table = self.spec.filled(self.spec.read_new(frame, names, self.levels))
        complete = Screen(tolerated=self.spec.screen.tolerated).complete(table)
        evaluator = Evaluator(complete, self.learned)
        kept = np.asarray(complete.positions, int) - (table.positions[0] if len(table) else 0)

        x = np.full((len(table), sum(recipe.width for recipe in recipes)), np.nan)
        x[kept] = self._matrix(evaluator, recipes, strict=False)
        marks = self._unseen(evaluator, recipes, unseen, x, kept)
        if self.shift:
            x = self.shift.apply(x, self.terms.columns(terms))
        if offsets:
            total = np.full(len(table), np.nan)
            total[kept] = sum(evaluator.numbers(node) for node in offsets)
            offset = self.backend.asarray(total) + (0.0 if offset is None else offset)
        return Encoded(self.backend.asarray(x), offset, table.labels(), marks)

    def formula(self, terms: Sequence[int]) -> str:
        chosen = sorted((r.variables for r in self._chosen(terms) if r.variables), key=len)
        coded: dict[Node, Node] = {name: Call("factor", (name,)) for name in self.spec.codes}
        right = [spell_term(tuple(coded.get(v, v) for v in t)) for t in self._with_margins(chosen)]
        right += [f"offset({spell(node)})" for node in self.spec.offsets]
        responses = self.spec.responses
        left = responses.columns if isinstance(responses, Argument) else responses.values()
        return write_formula([spell(coded.get(n, n)) for n in left], right, self.spec.intercept)

    def _with_margins(self, terms: list[Product]) -> list[Product]:
        """Add the margins that R wrongly takes for granted.

        In x:z + x:f, R drops a level of f as if x were there. x:f spans x, so adding it is safe.
        """
        factors, sets = self.spec.factors, [frozenset(term) for term in terms]
        for t, term in enumerate(terms):
            for factor in filter(factors.__contains__, term):
                margin = sets[t] - {factor}
                extras = [other - margin for other in sets[:t] if margin and margin <= other]
                if extras and not any(extra <= factors for extra in extras):
                    added = tuple(variable for variable in term if variable != factor)
                    return self._with_margins(sorted([*terms, added], key=len))
        return terms

    def _chosen(self, terms: Sequence[int]) -> list[_Recipe]:
        owners = dict.fromkeys(self.owners[column] for column in self.terms.columns(terms))
        return [self.recipes[owner] for owner in owners]

    def _recipe(self, term: Product, margins: set[frozenset[Node]]) -> _Recipe:
        if not self.levels and not self.learned:
            return _Recipe(term, (False,) * len(term), 1)
        # A factor of one level keeps its column, which then adds nothing.
        skips = tuple(
            len(self.levels.get(v, ())) > 1
            and not self.spec.all_levels
            and frozenset(term) - {v} in margins
            for v in term
        )
        widths = [len(self._suffixes(v)) - skip for v, skip in zip(term, skips, strict=True)]
        return _Recipe(term, skips, prod(widths))

    def _suffixes(self, variable: Node) -> Sequence[str]:
        if variable in self.levels:
            return self.levels[variable]
        learned = self.learned.get(variable) if isinstance(variable, Call) else None
        suffixes = getattr(learned, "suffixes", ())
        return suffixes if len(suffixes) > 1 else ("",)

    def _is_plain(self, recipe: _Recipe) -> bool:
        """Whether it is a numeric column as it comes."""
        term = recipe.variables
        return len(term) == 1 and isinstance(term[0], str) and term[0] not in self.levels

    def _check_width(self) -> None:
        made = [recipe for recipe in self.recipes if not self._is_plain(recipe)]
        if (width := sum(recipe.width for recipe in made)) > MOST_MADE_COLUMNS:
            widest = max(made, key=lambda recipe: recipe.width)
            name = name_of(widest.variables)
            raise too_many_columns(f"it has {width:,}, of which {name} has {widest.width:,}")

    def _column_names(self, name: str, recipe: _Recipe, of_levels: Mapping) -> list[str]:
        if not self.levels and not self.learned:
            return [name]
        stems = [name] if len(recipe.variables) == 1 else list(map(spell, recipe.variables))
        parts = [
            [
                stem + suffix
                for suffix in (of_levels.get(variable) or self._suffixes(variable))[skip:]
            ]
            for stem, variable, skip in zip(stems, recipe.variables, recipe.skips, strict=True)
        ]
        return [":".join(reversed(names)) for names in product(*reversed(parts))]

    def _unseen(
        self, evaluator: Evaluator, recipes: list[_Recipe], rule: str, x: np.ndarray, kept: Any
    ) -> np.ndarray | None:
        """Apply the rule to the `kept` rows of x, and mark the cells that get the average.

        A gap always does, if the fit would have filled it but met none in that factor. Without an
        intercept, the marked cells of a term of factors alone hold the constant 1.
        """
        marks, owners = None, np.arange(len(recipes)).repeat([recipe.width for recipe in recipes])
        for factor in (v for v in self.levels if any(v in recipe.variables for recipe in recipes)):
            if not len(kept) or not (new := self._codes(evaluator, factor, False) < 0).any():
                continue
            labels = evaluator.value(factor)
            strange = new & ((labels.codes_among([MISSING]) < 0) | (not self.spec.screen.fills))
            if rule == "raise" and strange.any():
                raise InputError(
                    f"{self._not_seen(evaluator, factor, int(strange.argmax()))} For such rows, "
                    "unseen='nan' gives no prediction. For the average level's effect, give "
                    "unseen='average'"
                )
            if rule == "nan":
                x[kept[strange]] = np.nan
            marks = np.zeros(x.shape, dtype=bool) if marks is None else marks
            holding = np.array([factor in recipe.variables for recipe in recipes])
            marks[kept[new]] |= holding[owners]
        if marks is None:
            return None
        marks &= ~np.isnan(x)
        if not self.spec.intercept:
            pure = np.array([self.spec.factors.issuperset(r.variables) for r in recipes])
            x[marks & pure[owners]] = 1.0
        return marks

    def _matrix(
        self, evaluator: Evaluator, recipes: list[_Recipe], strict: bool = True
    ) -> np.ndarray:
        rows = len(evaluator.table)
        width = sum(recipe.width for recipe in recipes)
        check_columns(9 * rows * width, rows, width)  # a factor's cells take one more byte
        matrix = np.empty((rows, width), order="F")
        values: dict[Node, np.ndarray] = {}
        columns: dict[Any, Any] = evaluator.table.columns
        start = 0
        for recipe in recipes if rows else ():
            if self._is_plain(recipe):
                matrix[:, start] = columns[recipe.variables[0]]
            else:
                for variable in recipe.variables:
                    if variable not in values:
                        values[variable] = self._variable(evaluator, variable, strict)
                matrix[:, start : start + recipe.width] = self._product(evaluator, recipe, values)
            start += recipe.width
        return matrix

    def _product(
        self, evaluator: Evaluator, recipe: _Recipe, values: dict[Node, np.ndarray]
    ) -> np.ndarray:
        """A term's columns. The first variable changes fastest, as in R."""
        rows = len(evaluator.table)
        pairs = zip(recipe.variables, recipe.skips, strict=True)
        columns, *others = [values[v][:, int(skip) :] for v, skip in pairs] or [np.ones((rows, 1))]
        if others:
            with np.errstate(all="ignore"):
                for other in others:
                    columns = multiply(other[:, :, None], columns[:, None, :]).reshape(rows, -1)
            evaluator.check_finite(columns, recipe.variables)
        return columns

    def _variable(self, evaluator: Evaluator, variable: Node, strict: bool) -> np.ndarray:
        """A variable's columns: for a factor, one for each level."""
        if variable not in self.levels:
            return evaluator.numbers(variable).reshape(len(evaluator.table), -1)
        codes = self._codes(evaluator, variable, strict)
        return codes[:, None] == np.arange(len(self.levels[variable]))

    def _codes(self, evaluator: Evaluator, factor: Node, strict: bool) -> np.ndarray:
        """Each row's place among the fit's levels. Unless `strict`, it is -1 for another level."""
        codes = evaluator.value(factor).match(self.levels[factor], factor not in self.spelled)
        if strict and (codes < 0).any():
            raise InputError(self._not_seen(evaluator, factor, int(codes.argmin())))
        return codes

    def _not_seen(self, evaluator: Evaluator, factor: Node, row: int) -> str:
        labels = evaluator.value(factor)
        return (
            f"{spell(factor)} has the level {labels.levels[labels.codes[row]]!r} in "
            f"{evaluator.table.row_name(row)}, which the fit has not seen. Its levels are "
            f"{listed(self.levels[factor])}."
        )

    def _response(self, evaluator: Evaluator, node: Node) -> np.ndarray:
        """A response's missing cells, if they were kept, stay missing."""
        table = evaluator.table
        if self.classes is not None:
            return evaluator.value(node).match(self.classes, node not in self.spelled)
        if isinstance(node, str) or not self.spec.screen.optional:
            return evaluator.numbers(node)
        own = Table({name: table.columns[name] for name in columns_of(node)}, table.positions)
        kept = Screen().scan(own).kept
        rows = slice(None) if kept is None else kept
        y = np.full(len(table), np.nan)
        y[rows] = Evaluator(table.take(rows), {}).numbers(node)
        return y
