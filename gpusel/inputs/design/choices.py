"""The keywords `include`, `exclude`, `groups`, `conflicts` and `max_vif`, for named terms."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np

from gpusel.errors import InputError, listed, real_number, suggest
from gpusel.inputs.design.options import DesignOptions, as_names, is_names
from gpusel.inputs.design.terms import Term, Terms

MOST_VIF = 1e6
"""A VIF comes from inner products, which leave a larger one too few digits."""


@dataclass(frozen=True)
class Choices:
    """The caller's choices, in the candidates' own names."""

    include: tuple[str, ...] = ()
    exclude: frozenset[str] = frozenset()
    groups: tuple[tuple[str | None, tuple[str, ...]], ...] = ()
    """Each group's name, if it has one, and its members that are not excluded."""
    conflicts: tuple[tuple[str, ...], ...] | None = None
    max_vif: float | None = None

    def arrange(self, terms: Terms) -> Terms:
        """Join the groups and mark the forced terms. Excluded terms must already be gone."""
        if not (self.include or self.groups or self.conflicts or self.max_vif):
            return terms
        place = {name: t for t, term in enumerate(terms.items) for name in term.names}
        leader = list(range(len(terms)))
        titles = {}
        for title, members in self.groups:
            first = min(place[name] for name in members)
            titles[first] = title
            for name in members:
                leader[place[name]] = first
        joined: dict[int, list[Term]] = {}
        for t, term in enumerate(terms.items):
            joined.setdefault(leader[t], []).append(term)
        number = {first: t for t, first in enumerate(joined)}
        moved = [number[first] for first in leader]
        items = tuple(
            Term(
                (title,) if (title := titles.get(first)) else sum((m.names for m in parts), ()),
                tuple(column for member in parts for column in member.columns),
                tuple(sorted({moved[p] for m in parts for p in m.parents} - {number[first]})),
            )
            for first, parts in joined.items()
        )
        _check_no_cycle(items)
        include = tuple(sorted({moved[place[name]] for name in self.include}))
        constant = None if terms.constant is None else moved[terms.constant]
        arranged = Terms(items, terms.column_names, include, constant, terms.first_levels)
        lists = [{name: moved[place[name]] for name in names} for names in self.conflicts or ()]
        conflicts = tuple(_checked_conflict(arranged, each) for each in lists)
        return replace(arranged, conflicts=conflicts or None, max_vif=self.max_vif)


def read_choices(
    names: Sequence[str],
    options: DesignOptions,
    respell: Callable[[str], str | None] = lambda name: None,
) -> Choices:
    """Check the keywords against the candidates' `names`.

    `respell` gives the name of the candidate that another spelling means, such as b:a for a:b.
    """
    include, exclude, groups = options.include, options.exclude, options.groups
    max_vif = _checked_vif(options.max_vif)
    if include is None and exclude is None and groups is None and options.conflicts is None:
        return Choices(max_vif=max_vif)
    known = set(names)

    def find(keyword: str, name: str) -> str:
        found = name if name in known else respell(name)
        if found is None:
            raise InputError(
                f"{keyword} names {name!r}, which is not a candidate. {suggest(name, names)}"
            )
        return found

    grouped = [
        (title, [find("groups", name) for name in as_names(members)])
        for title, members in _titled(groups)
    ]
    _check_groups(grouped, known)
    titled = {title: members for title, members in grouped if title is not None}

    def find_all(keyword: str, given: Any) -> list[str]:
        return [m for name in as_names(given) for m in titled.get(name) or [find(keyword, name)]]

    excluded = frozenset(find_all("exclude", exclude))
    included = find_all("include", include)
    if both := excluded.intersection(included):
        raise InputError(f"{listed(sorted(both))} is in both include and exclude. Choose one.")
    left = [(title, tuple(m for m in members if m not in excluded)) for title, members in grouped]
    kept = {title: members for title, members in left if title is not None}
    lists = [  # a group's first member stands for it
        [m for n in as_names(each) for m in (kept[n][:1] if n in kept else [find("conflicts", n)])]
        for each in _conflict_lists(options.conflicts)
    ]
    rivals = [tuple(m for m in dict.fromkeys(each) if m not in excluded) for each in lists]
    conflicts = tuple(each for each in rivals if len(each) > 1) or None
    whole = tuple(group for group in left if group[1])
    return Choices(tuple(included), excluded, whole, conflicts, max_vif)


def _titled(groups: Any) -> list[tuple[str | None, Any]]:
    if groups is None:
        return []
    if isinstance(groups, Mapping):
        return [(str(title), members) for title, members in groups.items()]
    lists = list(groups) if isinstance(groups, Iterable) else [groups]
    if not all(isinstance(group, Iterable) and not isinstance(group, str) for group in lists):
        raise InputError(
            "groups must be a list of lists of names, such as [['a', 'b']], or a dict, such as "
            "{'size': ['a', 'b']}."
        )
    return [(None, members) for members in lists]


def _check_groups(groups: list[tuple[str | None, list[str]]], known: set[str]) -> None:
    seen: set[str] = set()
    for title, members in groups:
        if title in known and title not in members:
            raise InputError(f"The group {title!r} has the name of another candidate. Rename it.")
        if twice := seen.intersection(members):
            raise InputError(f"{listed(sorted(twice))} is in two groups. Join them, or choose one.")
        seen.update(members)


def _check_no_cycle(items: tuple[Term, ...]) -> None:
    try:
        TopologicalSorter({t: term.parents for t, term in enumerate(items)}).prepare()
    except CycleError as error:
        names = listed(name for t in error.args[1][1:] for name in items[t].names)
        raise InputError(
            f"With these groups, each of {names} needs another of them in the hierarchy. "
            "Put them in one group."
        ) from None


def _conflict_lists(conflicts: Any) -> list[list[str]]:
    """One list of names stands for a list of that list."""
    if conflicts is None:
        return []
    given = conflicts.values() if isinstance(conflicts, Mapping) else conflicts
    given = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    lists = [as_names(each) for each in ([given] if is_names(given) else given)]
    if any(len(each) < 2 for each in lists):
        raise InputError(
            "conflicts must be lists of two or more names each, such as [['rain', 'log(rain)']]."
        )
    return lists


def _checked_conflict(terms: Terms, named: dict[str, int]) -> tuple[int, ...]:
    """The terms of one list, unless another rule brings two of them in together."""

    def within(held: Iterable[int]) -> list[str]:
        whole = terms.with_ancestors(held)
        return [name for name, term in named.items() if term in whole]

    if len(both := within(terms.include)) > 1:
        raise InputError(f"{listed(both)} conflict, but include puts them in every model.")
    for name, term in named.items():
        if len(both := within([term])) > 1:
            raise InputError(
                f"{listed(both)} conflict, but a group or the hierarchy brings them in together, "
                f"so {name!r} could never enter. Change the group, or use hierarchy=False."
            )
    return tuple(named.values())


def _checked_vif(max_vif: Any) -> float | None:
    if max_vif is None or (isinstance(max_vif, float) and max_vif == np.inf):
        return None
    if not 1 <= real_number("max_vif", max_vif) <= MOST_VIF:
        raise InputError(f"max_vif must lie from 1 to {MOST_VIF:,.0f}, not {max_vif!r}.")
    return float(max_vif)
