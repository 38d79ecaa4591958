"""Which columns' missing cells a formula asks about, through is.na()."""

from collections.abc import Iterable

from gpusel.inputs.formula.syntax import Call, Node, columns_of, walk

IS_NA = "is.na"


def tested_columns(variable: Node) -> set[str]:
    """The columns that stand in a call of is.na() within this variable."""
    if isinstance(variable, str):
        return set()
    calls = [node for node in walk(variable) if isinstance(node, Call) and node.function == IS_NA]
    return {name for call in calls for name in columns_of(call)}


def tolerated_columns(variables: Iterable[Node]) -> frozenset[str]:
    """The columns whose gaps cost no rows, since every variable that reads them tests for gaps.

    As in R, `ifelse(is.na(x), 0, x)` keeps the rows that lack x, and `x + is.na(x)` does not.
    """
    tested: set[str] = set()
    untested: set[str] = set()
    for variable in variables:
        own = tested_columns(variable)
        tested |= own
        untested.update(name for name in columns_of(variable) if name not in own)
    return frozenset(tested - untested)
