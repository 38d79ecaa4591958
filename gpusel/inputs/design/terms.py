"""Terms: what enters or leaves a model whole."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

CONSTANT = "(Constant)"
"""The name of the column of `Terms.constant`."""


class Term(NamedTuple):
    """A numeric column, a factor, a spline, an interaction or a group."""

    names: tuple[str, ...]
    """What results show for it: one name, or those of an unnamed group's members."""
    columns: tuple[int, ...]
    parents: tuple[int, ...] = ()
    """The terms that enter with it, even if the model already spans them. They form no cycle."""


@dataclass(frozen=True)
class Terms:
    """The candidates, in the order that breaks ties."""

    items: tuple[Term, ...]
    column_names: tuple[str, ...]
    include: tuple[int, ...] = ()
    """The terms that every model holds, along with their ancestors."""
    constant: int | None = None
    """Without an intercept, the nameless term of ones that is a parent of every factor.

    A model holds it exactly when it holds one of its children.
    """
    first_levels: tuple[tuple[str, tuple[int, ...]], ...] = ()
    """For each factor that is coded against `constant`: its first level's name, and its columns."""
    conflicts: tuple[tuple[int, ...], ...] | None = None
    """Lists of terms, of which a model holds at most one each."""
    max_vif: float | None = None

    @classmethod
    def singles(cls, names: Sequence[str]) -> "Terms":
        """One term for each column."""
        return cls(tuple(Term((name,), (j,)) for j, name in enumerate(names)), tuple(names))

    def __len__(self) -> int:
        return len(self.items)

    @cached_property
    def are_singles(self) -> bool:
        """Whether term t is just column t, and needs no other."""
        own = all(term.columns == (t,) and not term.parents for t, term in enumerate(self.items))
        return own and len(self.items) == len(self.column_names)

    def names(self, terms: Iterable[int]) -> tuple[str, ...]:
        """What results show for these terms."""
        return tuple([name for term in terms for name in self.items[term].names])

    def columns(self, terms: Iterable[int]) -> list[int]:
        """The positions of these terms' columns in the design, term by term."""
        return [column for term in terms for column in self.items[term].columns]

    @property
    def included(self) -> list[int]:
        """The columns of `include` and its ancestors."""
        return self.columns(sorted(self.with_ancestors(self.include)))

    def ancestors(self, term: int) -> list[int]:
        """A term's parents, their parents and so on, in order."""
        return sorted(self.with_ancestors(self.items[term].parents))

    def with_ancestors(self, terms: Iterable[int]) -> set[int]:
        """These terms, and all that enter a model along with them."""
        found = set()
        waiting = list(terms)
        while waiting:
            term = waiting.pop()
            if term not in found:
                found.add(term)
                waiting.extend(self.items[term].parents)
        return found
