"""The keywords `include`, `exclude`, `groups`, `conflicts` and `max_vif`, for named terms."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np

from gpusel.advice import keyword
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
        """The terms with each group joined into one, and with the other choices set on them.

        Those are `include`, `conflicts` and `max_vif`, whose names become positions among the new
        terms. Excluded terms must already be gone from `terms`.
        """
        if not (self.include or self.groups or self.conflicts or self.max_vif):
            return terms
        old_place = {name: t for t, term in enumerate(terms.items) for name in term.names}
        items, new_place = self._join_groups(terms, old_place)
        _check_no_cycle(items)
        place = {name: new_place[t] for name, t in old_place.items()}
        include = tuple(sorted({place[name] for name in self.include}))
        constant = None if terms.constant is None else new_place[terms.constant]
        arranged = Terms(items, terms.column_names, include, constant, terms.first_levels)
        conflicts = tuple(
            _checked_conflict(arranged, {name: place[name] for name in names})
            for names in self.conflicts or ()
        )
        return replace(arranged, conflicts=conflicts or None, max_vif=self.max_vif)

    def _join_groups(
        self, terms: Terms, place: Mapping[str, int]
    ) -> tuple[tuple[Term, ...], list[int]]:
        """The terms with each group as one, and for each old term its position among them.

        `place` has each name's position in `terms`. A group stands where its first member stood.
        """
        first_of_group = list(range(len(terms)))
        titles = {}
        for title, names in self.groups:
            first = min(place[name] for name in names)
            titles[first] = title
            for name in names:
                first_of_group[place[name]] = first

        members_by_first: dict[int, list[Term]] = {}
        for term, first in zip(terms.items, first_of_group, strict=True):
            members_by_first.setdefault(first, []).append(term)
        position = {first: t for t, first in enumerate(members_by_first)}
        new_place = [position[first] for first in first_of_group]

        joined = []
        for first, members in members_by_first.items():
            title = titles.get(first)
            names = tuple(name for member in members for name in member.names)
            columns = tuple(column for member in members for column in member.columns)
            parents = {new_place[parent] for member in members for parent in member.parents}
            parents.discard(position[first])  # a parent within the group enters with it anyway
            joined.append(Term((title,) if title else names, columns, tuple(sorted(parents))))
        return tuple(joined), new_place


def read_choices(
    names: Sequence[str],
    options: DesignOptions,
    respell: Callable[[str], str | None] = lambda name: None,
) -> Choices:
    """Check the keywords against the candidates' `names`.

    `respell` gives the name of the candidate that another spelling means, such as b:a for a:b.
    """
    max_vif = _checked_vif(options.max_vif)
    name_lists = (options.include, options.exclude, options.groups, options.conflicts)
    if all(given is None for given in name_lists):
        return Choices(max_vif=max_vif)
    known = set(names)

    def find(role: str, name: str) -> str:
        """The candidate that a name under the keyword `role` means."""
        found = name if name in known else respell(name)
        if found is None:
            raise InputError(
                f"{role} names {name!r}, which is not a candidate. {suggest(name, names)}"
            )
        return found

    grouped = [
        (title, [find("groups", name) for name in as_names(members)])
        for title, members in _titles_and_members(options.groups)
    ]
    _check_groups(grouped, known)
    titled = {title: members for title, members in grouped if title is not None}

    def find_all(role: str, given: object) -> list[str]:
        """The candidates that some names mean. A group's name means all its members."""
        found: list[str] = []
        for name in as_names(given):
            found += titled.get(name) or [find(role, name)]
        return found

    excluded = frozenset(find_all("exclude", options.exclude))
    included = find_all("include", options.include)
    both = excluded.intersection(included)
    if both:
        raise InputError(f"{listed(sorted(both))} is in both include and exclude. Choose one.")

    def offered(members: Iterable[str]) -> tuple[str, ...]:
        """These candidates without the excluded ones."""
        return tuple(name for name in members if name not in excluded)

    conflicts = []
    for conflict in _conflict_lists(options.conflicts):
        in_conflict: list[str] = []
        for name in conflict:
            if name in titled:  # a group enters whole, so its first member can stand for it
                in_conflict += offered(titled[name])[:1]
            else:
                in_conflict.append(find("conflicts", name))
        distinct = offered(dict.fromkeys(in_conflict))
        # A conflict of which `exclude` has left only one term no longer binds.
        if len(distinct) > 1:
            conflicts.append(distinct)
    groups = tuple((title, offered(members)) for title, members in grouped if offered(members))
    return Choices(tuple(included), excluded, groups, tuple(conflicts) or None, max_vif)


def _titles_and_members(groups: Any) -> list[tuple[str | None, Any]]:
    """The keyword `groups` as pairs of a group's name, or None, and its members."""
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
    """Refuse groups that overlap, or that have the name of one of the `known` candidates."""
    seen: set[str] = set()
    for title, members in groups:
        if title in known and title not in members:
            raise InputError(f"The group {title!r} has the name of another candidate. Rename it.")
        twice = seen.intersection(members)
        if twice:
            raise InputError(f"{listed(sorted(twice))} is in two groups. Join them, or choose one.")
        seen.update(members)


def _check_no_cycle(items: tuple[Term, ...]) -> None:
    """Refuse terms that are each other's parents, as joining them into groups can make them."""
    try:
        TopologicalSorter({t: term.parents for t, term in enumerate(items)}).prepare()
    except CycleError as error:
        # The error's second argument lists the cycle, with one term at both ends.
        names = listed(name for t in error.args[1][1:] for name in items[t].names)
        raise InputError(
            f"With these groups, each of {names} needs another of them in the hierarchy. "
            "Put them in one group."
        ) from None


def _conflict_lists(conflicts: Any) -> list[list[str]]:
    """The keyword `conflicts` as lists of names. One flat list counts as one conflict."""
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
    """The terms of one conflict, unless another rule brings two of them in together.

    `named` has the position in `terms` of each name in the conflict.
    """

    def brought_in_by(held: Iterable[int]) -> list[str]:
        """The names of this list that enter a model along with the terms `held`."""
        whole = terms.with_ancestors(held)
        return [name for name, term in named.items() if term in whole]

    both = brought_in_by(terms.include)
    if len(both) > 1:
        raise InputError(f"{listed(both)} conflict, but include puts them in every model.")
    for name, term in named.items():
        both = brought_in_by([term])
        if len(both) > 1:
            raise InputError(
                f"{listed(both)} conflict, but a group or the hierarchy brings them in together, "
                f"so {name!r} could never enter. Change the group, or use "
                + keyword("hierarchy", False)
                + "."
            )
    return tuple(named.values())


def _checked_vif(max_vif: Any) -> float | None:
    """The keyword `max_vif` as a number, or None if it sets no limit."""
    if max_vif is None or (isinstance(max_vif, float) and max_vif == np.inf):
        return None
    if not 1 <= real_number("max_vif", max_vif) <= MOST_VIF:
        raise InputError(f"max_vif must lie from 1 to {MOST_VIF:,.0f}, not {max_vif!r}.")
    return float(max_vif)
