"""How a frame's rows become a formula's columns.

A term stands for all that its variables can fit together. A factor in it is coded by contrasts
only if the term without that factor is a parent, and so is in every model that holds the term.
No model's span can then depend on a reference level.
"""

from collections.abc import Callable, Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from gpusel.advice import keyword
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
from gpusel.inputs.formula.powers import CodedTerm, Powers, read_powers
from gpusel.inputs.formula.syntax import Call, Node, columns_of, spell
from gpusel.inputs.frames.census import Census
from gpusel.inputs.frames.classes import check_two_levels
from gpusel.inputs.frames.screening import Screen
from gpusel.inputs.frames.table import MISSING, OFFSET, Argument, Table
from gpusel.inputs.frames.times import TWO_PARTS
from gpusel.memory import check_columns


class Recipe(NamedTuple):
    """How the columns of one term are made: as the products of its variables' columns.

    The hidden constant has no variables.
    """

    variables: Product
    skips: tuple[bool, ...]
    """For each variable, whether it is a factor that has no column for its first level."""
    width: int
    """The number of columns."""


class FrameCoding:
    """Codes rows as columns, by a Specification and what was learned from the fitted rows.

    `levels` has each factor's levels, and `learned` each spline's knots and the like. `recipes` has
    one Recipe for each term, and `owners` says for each column which of them makes it.
    """

    spelled: frozenset[Node] = frozenset()
    """The factors whose levels came as text, and so are matched as text and not by value."""
    classes: tuple[str, ...] | None = None
    """The two levels of a response that is a factor. They are coded as 0 and 1."""

    def __init__(
        self, spec: Specification, summary: ColumnSummary, inputs: Sequence[str] = ()
    ) -> None:
        """Settle the factors' levels, each term's recipe and the columns' names.

        `summary` has what was learned from all the fitted rows. `inputs` names the columns of new
        data that comes as an array.
        """
        self.spec = spec
        self.inputs = inputs
        self.backend = spec.screen.backend
        self.levels, self.learned = summary.conclude(spec)
        self.spelled = summary.spelled
        self.shift: Shift | None = None
        if spec.class_response is not None:
            self.classes = self.levels.pop(spec.class_response)
            check_two_levels(self.responses[0], self.classes)

        products = list(spec.terms.values())
        # The empty set stands for the constant, against which a plain factor has its contrasts.
        offered = {frozenset(), *map(frozenset, products)} if spec.factors else set()
        self.recipes = [self._recipe(term, offered) for term in products]
        # Without an intercept, the contrasts of a factor need a constant column beside them.
        # With `all_levels`, every level has a column of its own, and so none is needed.
        lacks_constant = not spec.intercept and not spec.all_levels
        hides_constant = lacks_constant and any(map(spec.factors.issuperset, products))
        if hides_constant:
            self.recipes.insert(0, Recipe(variables=(), skips=(), width=1))
        self._check_width()

        terms = self._lay_out_terms(hides_constant)
        self.owners = [t for t, term in enumerate(terms.items) for _ in term.columns]
        self.terms = spec.choices.arrange(terms)

    def _lay_out_terms(self, hides_constant: bool) -> Terms:
        """Give each recipe's term its columns, their names and its parents.

        `hides_constant` says that the model has no intercept but has a term of factors alone. A
        nameless term of ones then comes first, as the parent of each such term. The first level of
        a plain factor has no column, so its name is noted for tables of coefficients.
        """
        spec = self.spec
        items = [Term((), (0,))] if hides_constant else []
        names = [CONSTANT] if hides_constant else []
        first = len(items)  # the position of the formula's first term
        parents_of = find_parents(tuple(spec.terms.values()), spec.factors, spec.hierarchy)
        suffixes = self.level_suffixes()
        first_levels = []
        for t, (name, recipe) in enumerate(zip(spec.terms, self.recipes[first:], strict=True)):
            columns = tuple(range(len(names), len(names) + recipe.width))
            parents = tuple(first + parent for parent in parents_of[t])
            if hides_constant and spec.factors.issuperset(recipe.variables):
                # Term 0 is the hidden constant.
                parents = (0, *parents)
            items.append(Term((name,), columns, parents))
            names += self._column_names(name, recipe, suffixes)
            # That is a term of one factor, whose first level has no column.
            if hides_constant and recipe.skips == (True,):
                (factor,) = recipe.variables
                first_levels.append((name + suffixes[factor][0], columns))
        constant = 0 if hides_constant else None
        return Terms(tuple(items), tuple(names), (), constant, tuple(first_levels))

    @property
    def responses(self) -> tuple[str, ...]:
        """The responses' names."""
        responses = self.spec.responses
        return responses.columns if isinstance(responses, Argument) else tuple(responses)

    @property
    def weights_column(self) -> str | None:
        """The name of the column that held the weights, if one did."""
        weights = self.spec.screen.weights
        return weights if isinstance(weights, str) else None

    @property
    def tests_response(self) -> bool:
        """Whether the one response is a test such as I(y > 0), and so only 0 and 1."""
        responses = self.spec.responses
        return isinstance(responses, dict) and all(is_factor(n, ()) for n in responses.values())

    @property
    def note(self) -> str:
        """What a result says of the columns that were read as dates or times, or ""."""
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
        # The count stays only if the names differ from each other and from those of the data.
        if not made or len(set(made).difference(self.spec.columns, self.inputs)) == len(made):
            return self.levels
        return {v: [f"[{level}]" for level in levels] for v, levels in self.levels.items()}

    def design(
        self, rows: Rows, census: Census, sample: Callable[[], Table] | None = None
    ) -> Design:
        """The Design of these rows. Columns with powers get a new origin here, if they need one.

        `sample` gives some complete rows, which may show without a pass that none is needed.
        """
        powers = self._read_powers()
        # `movable` has the variables whose origin changes no model's span.
        if self.spec.shift and powers and powers.movable:
            self.shift = find_shift(powers, rows, self.backend, self._coded_sample(sample))
        return Design(
            terms=self.terms,
            rows=rows,
            coding=self,
            responses=self.responses,
            intercept=self.spec.intercept,
            backend=self.backend,
            shift=self.shift,
            powers=powers,
            census=census,
        )

    def _read_powers(self) -> Powers | None:
        """Which of the coded columns are powers or products of others, if any are."""
        spec = self.spec
        terms = []
        start = 0
        for variables, skips, width in self.recipes:
            terms.append(CodedTerm(variables, skips, range(start, start + width)))
            start += width
        # Another origin leaves each model's span as it is only if the model holds all the lower
        # powers. It would still change the VIFs, and what a penalty does.
        has_lower_powers = spec.intercept and spec.hierarchy
        free_origin = has_lower_powers and not spec.all_levels and spec.choices.max_vif is None
        return read_powers(tuple(terms), self.terms.column_names, spec.factors, free_origin)

    def _coded_sample(self, sample: Callable[[], Table] | None) -> Block | None:
        """The sample's rows as a block, or None if there are none or they cannot be coded."""
        if sample is None:
            return None
        try:
            table = sample()
            return self.block(table) if table else None
        except InputError:  # the pass itself reports a bad cell, with its row
            return None

    def block(self, table: Table) -> Block:
        """Code a table of complete rows as a Block of x, y, weights and offset on the back end.

        Gaps are filled first, if the call asks for that, and powers are made about any new origin.
        """
        spec = self.spec
        on_backend = self.backend.asarray
        evaluator = Evaluator(spec.filled(table), self.learned)
        if isinstance(spec.responses, Argument):
            y = table.columns[spec.responses]
        else:
            y = np.column_stack([self._response(evaluator, n) for n in spec.responses.values()])
        weights = on_backend(table.columns[spec.screen.weights]) if spec.screen.weights else None
        offsets = [*spec.offsets, OFFSET] if spec.offset_as_values else spec.offsets
        offset = sum(on_backend(evaluator.numbers(node)) for node in offsets) if offsets else None
        x = self._matrix(evaluator, self.recipes)
        if self.shift:
            x = self.shift.apply(x, range(x.shape[1]))
        return Block(on_backend(x), on_backend(y), weights, offset)

    def encode(
        self, new: Any, terms: Sequence[int], offset: Any = None, unseen: str = "raise"
    ) -> Encoded:
        """The columns of the `terms` for the rows of `new`, which are to be predicted.

        `new` needs only the inputs of those terms. `offset` is the caller's offset for these rows,
        and `unseen` says what a level that the fit has not seen gets: "raise", "nan" or "average".
        """
        recipes = self._recipes_of(terms)
        frame = new_frame(new, self.inputs)
        offset = new_offset(offset, len(frame), self.spec.offset_as_values, self.backend, frame)
        # Values replace the offset's columns, unless the fit had both.
        offsets = self.spec.offsets if offset is None or self.spec.offset_as_values else ()
        nodes = [*(v for recipe in recipes for v in recipe.variables), *offsets]
        names = dict.fromkeys(name for node in nodes for name in columns_of(node))
        table = self.spec.filled(self.spec.read_new(frame, names, self.levels))
        complete = Screen(tolerated=self.spec.screen.tolerated).complete(table)
        evaluator = Evaluator(complete, self.learned)
        # `kept` counts from this table's first row, though it may be a chunk of longer data.
        first_position = table.positions[0] if len(table) else 0
        kept = np.asarray(complete.positions, int) - first_position

        # An incomplete row keeps its place, with NaN in every column.
        x = np.full((len(table), sum(recipe.width for recipe in recipes)), np.nan)
        x[kept] = self._matrix(evaluator, recipes, strict=False)
        marks = self._mark_unseen_levels(evaluator, recipes, unseen, x, kept)
        if self.shift:
            x = self.shift.apply(x, self.terms.columns(terms))
        if offsets:
            total = np.full(len(table), np.nan)
            total[kept] = sum(evaluator.numbers(node) for node in offsets)
            offset = self.backend.asarray(total) + (0.0 if offset is None else offset)
        return Encoded(self.backend.asarray(x), offset, table.labels(), marks)

    def formula(self, terms: Sequence[int]) -> str:
        """A formula in R's spelling that fits these terms again."""
        products = [recipe.variables for recipe in self._recipes_of(terms) if recipe.variables]
        products = self._with_margins(sorted(products, key=len))
        # A formula has no keyword `factors`, so it says factor(x) for the columns named there.
        declared: dict[Node, Node] = {name: Call("factor", (name,)) for name in self.spec.codes}
        right = [spell_term(tuple(declared.get(v, v) for v in term)) for term in products]
        right += [f"offset({spell(node)})" for node in self.spec.offsets]
        responses = self.spec.responses
        nodes = responses.columns if isinstance(responses, Argument) else responses.values()
        left = [spell(declared.get(node, node)) for node in nodes]
        return write_formula(left, right, self.spec.intercept)

    def _with_margins(self, terms: list[Product]) -> list[Product]:
        """Add the margins that R wrongly takes for granted. A margin is a term less one factor.

        In x:z + x:f, R drops a level of f as if x were there. x:f spans x, so adding it is safe.
        """
        factors = self.spec.factors
        variable_sets = [frozenset(term) for term in terms]
        for t, term in enumerate(terms):
            for factor in term:
                if factor not in factors or len(term) == 1:
                    continue
                margin = variable_sets[t] - {factor}
                # R takes any earlier term that contains the margin to span it. That is true only
                # if the rest of that term is factors.
                containing = [other for other in variable_sets[:t] if margin <= other]
                is_spanned = any(other - margin <= factors for other in containing)
                if containing and not is_spanned:
                    added = tuple(variable for variable in term if variable != factor)
                    return self._with_margins(sorted([*terms, added], key=len))
        return terms

    def _recipes_of(self, terms: Sequence[int]) -> list[Recipe]:
        """The recipes that make these terms' columns. A group has one for each of its members."""
        owners = dict.fromkeys(self.owners[column] for column in self.terms.columns(terms))
        return [self.recipes[owner] for owner in owners]

    def _recipe(self, term: Product, offered: set[frozenset[Node]]) -> Recipe:
        """Decide which of a term's factors lose their first level, and count its columns.

        `offered` has the variables of each of the formula's terms, and the empty set.
        """
        # Without factors or splines, every term is one column.
        if not self.levels and not self.learned:
            return Recipe(term, (False,) * len(term), 1)
        skips = []
        width = 1
        for variable in term:
            # A factor of one level keeps its column, which then adds nothing.
            has_contrasts = len(self.levels.get(variable, ())) > 1 and not self.spec.all_levels
            skips_first = has_contrasts and frozenset(term) - {variable} in offered
            skips.append(skips_first)
            count = len(self._suffixes(variable))
            width *= count - 1 if skips_first else count
        return Recipe(term, tuple(skips), width)

    def _suffixes(self, variable: Node) -> Sequence[str]:
        """What each of a variable's columns adds to its name: a level, a number or nothing."""
        if variable in self.levels:
            return self.levels[variable]
        learned = self.learned.get(variable) if isinstance(variable, Call) else None
        suffixes = getattr(learned, "suffixes", ())
        # As in R, a variable of one column has no suffix.
        return suffixes if len(suffixes) > 1 else ("",)

    def _is_plain(self, recipe: Recipe) -> bool:
        """Whether a term is just a numeric column of the data, which needs no coding."""
        term = recipe.variables
        return len(term) == 1 and isinstance(term[0], str) and term[0] not in self.levels

    def _check_width(self) -> None:
        """Refuse a formula whose factors, splines and interactions make too many columns."""
        made = [recipe for recipe in self.recipes if not self._is_plain(recipe)]
        width = sum(recipe.width for recipe in made)
        if width > MOST_MADE_COLUMNS:
            widest = max(made, key=lambda recipe: recipe.width)
            name = name_of(widest.variables)
            raise too_many_columns(f"it has {width:,}, of which {name} has {widest.width:,}")

    def _column_names(
        self, name: str, recipe: Recipe, level_suffixes: Mapping[Node, Sequence[str]]
    ) -> list[str]:
        """The names of the columns of the term `name`, as R writes them: wt:cyl6, wt:cyl8.

        `level_suffixes` has what each level of a factor adds to the factor's name.
        """
        # Without factors or splines, every term is one column of its own name.
        if not self.levels and not self.learned:
            return [name]
        stems = [name] if len(recipe.variables) == 1 else list(map(spell, recipe.variables))
        by_variable = []
        for stem, variable, skips_first in zip(stems, recipe.variables, recipe.skips, strict=True):
            suffixes = level_suffixes.get(variable) or self._suffixes(variable)
            if skips_first:
                suffixes = suffixes[1:]
            by_variable.append([stem + suffix for suffix in suffixes])
        # The first variable is to change fastest, and in `product` the last does.
        return [":".join(reversed(names)) for names in product(*reversed(by_variable))]

    def _mark_unseen_levels(
        self,
        evaluator: Evaluator,
        recipes: list[Recipe],
        unseen: str,
        x: np.ndarray,
        kept: np.ndarray,
    ) -> np.ndarray | None:
        """Deal with new rows whose level the fit has not seen, as the keyword `unseen` says.

        x is the coded (rows, columns), and is changed in place. `evaluator` has only its complete
        rows, whose positions are `kept`. The result is shaped like x, and marks the cells that are
        to get the average level's effect. It is None if all levels are known.
        """
        if not len(kept):
            return None
        marks = None
        widths = [recipe.width for recipe in recipes]
        for factor in self.levels:
            holds_factor = [factor in recipe.variables for recipe in recipes]
            if not any(holds_factor):
                continue
            is_new = self._codes(evaluator, factor, strict=False) < 0
            if not is_new.any():
                continue
            # A gap that the fit would have filled, had it met one, always gets the average.
            is_strange = is_new
            if self.spec.screen.fills:
                is_strange = is_new & (evaluator.value(factor).codes_among([MISSING]) < 0)
            if unseen == "raise" and is_strange.any():
                raise InputError(
                    f"{self._not_seen(evaluator, factor, int(is_strange.argmax()))} For such "
                    "rows, "
                    + keyword("unseen", "nan")
                    + " gives no prediction. For the average level's effect, give "
                    + keyword("unseen", "average")
                )
            if unseen == "nan":
                x[kept[is_strange]] = np.nan
            if marks is None:
                marks = np.zeros(x.shape, dtype=bool)
            marks[kept[is_new]] |= np.repeat(holds_factor, widths)
        if marks is None:
            return None
        # A row that gets no prediction needs no average.
        marks &= ~np.isnan(x)
        if not self.spec.intercept:
            # The average is then taken of a constant 1, in each term that has only factors.
            only_factors = [self.spec.factors.issuperset(recipe.variables) for recipe in recipes]
            x[marks & np.repeat(only_factors, widths)] = 1.0
        return marks

    def _matrix(
        self, evaluator: Evaluator, recipes: list[Recipe], strict: bool = True
    ) -> np.ndarray:
        """The (rows, columns) of these recipes. If `strict`, an unseen level is an error."""
        rows = len(evaluator.table)
        width = sum(recipe.width for recipe in recipes)
        # Refuse what would not fit in memory, at 8 bytes for each float64.
        check_columns(9 * rows * width, rows, width)  # a factor's cells take one more byte
        matrix = np.empty((rows, width), order="F")
        if not rows:
            return matrix
        values: dict[Node, np.ndarray] = {}  # a variable that several terms share is coded once
        columns: dict[Any, Any] = evaluator.table.columns
        start = 0
        for recipe in recipes:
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
        self, evaluator: Evaluator, recipe: Recipe, values: dict[Node, np.ndarray]
    ) -> np.ndarray:
        """A term's (rows, columns): each product of one column from each of its variables.

        `values` has each variable's own columns. The first variable changes fastest, as in R.
        """
        rows = len(evaluator.table)
        if not recipe.variables:
            return np.ones((rows, 1))
        columns, *others = [
            values[variable][:, 1:] if skips_first else values[variable]
            for variable, skips_first in zip(recipe.variables, recipe.skips, strict=True)
        ]
        if others:
            with np.errstate(all="ignore"):
                for other in others:
                    # In each row, every column so far times every column of the next variable.
                    columns = multiply(other[:, :, None], columns[:, None, :]).reshape(rows, -1)
            evaluator.check_finite(columns, recipe.variables)
        return columns

    def _variable(self, evaluator: Evaluator, variable: Node, strict: bool) -> np.ndarray:
        """A variable's (rows, columns): its numbers or, for a factor, an indicator of each level.

        A level that the fit has not seen is an error if `strict`, and otherwise gives a row of
        zeros.
        """
        if variable not in self.levels:
            return evaluator.numbers(variable).reshape(len(evaluator.table), -1)
        codes = self._codes(evaluator, variable, strict)
        return codes[:, None] == np.arange(len(self.levels[variable]))

    def _codes(self, evaluator: Evaluator, factor: Node, strict: bool) -> np.ndarray:
        """Each row's place among the fit's levels. Unless `strict`, it is -1 for another level."""
        # Levels that the fit had as numbers match by value. `spelled` has those that were text.
        codes = evaluator.value(factor).match(self.levels[factor], factor not in self.spelled)
        if strict and (codes < 0).any():
            raise InputError(self._not_seen(evaluator, factor, int(codes.argmin())))
        return codes

    def _not_seen(self, evaluator: Evaluator, factor: Node, row: int) -> str:
        """The sentence that says that this row has a level that the fit has not seen."""
        labels = evaluator.value(factor)
        return (
            f"{spell(factor)} has the level {labels.levels[labels.codes[row]]!r} in "
            f"{evaluator.table.row_name(row)}, which the fit has not seen. Its levels are "
            f"{listed(self.levels[factor])}."
        )

    def _response(self, evaluator: Evaluator, node: Node) -> np.ndarray:
        """(rows,): one response's values. Its missing cells, which a batch keeps, are NaN."""
        table = evaluator.table
        # A response of two levels is coded by each row's position among them, 0 or 1.
        if self.classes is not None:
            return evaluator.value(node).match(self.classes, node not in self.spelled)
        # `optional` has a batch's responses, which are the only ones that may have gaps here.
        if isinstance(node, str) or not self.spec.screen.optional:
            return evaluator.numbers(node)
        # A response such as log(y) is evaluated only on the rows in which its inputs are present.
        inputs = Table({name: table.columns[name] for name in columns_of(node)}, table.positions)
        complete = Screen().scan(inputs).kept
        rows = slice(None) if complete is None else complete
        y = np.full(len(table), np.nan)
        y[rows] = Evaluator(table.take(rows), {}).numbers(node)
        return y
