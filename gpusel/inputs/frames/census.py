"""What a pass over the rows counts, and the one message for all the columns that cannot be used."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace

from gpusel.advice import Message, keyword
from gpusel.errors import InputError, UnusableColumn, message_of

_MOST_NAMED = 12


@dataclass
class Census:
    """The counts of rows and of missing cells that a result reports."""

    answered: int = 0
    """How many rows have a response, and any weight and offset."""
    lost: int = 0
    """How many of those are dropped for a candidate's missing cell."""
    gaps: dict[str, int] = field(default_factory=dict)
    """Each candidate's missing cells in those rows."""
    absent: dict[str, int] = field(default_factory=dict)
    """The missing cells of the responses, weights and offsets."""
    binary: frozenset[str] = frozenset()
    """The responses that hold only 0 and 1."""
    unanswered: dict[str, int] = field(default_factory=dict)
    """Each candidate's missing cells in the rows that lack a response, a weight or an offset."""
    whole: dict[str, bool] | None = None
    """For each response that holds only whole numbers, none negative: whether one is 0 or 1."""

    def merge(self, other: "Census") -> "Census":
        """The census of two chunks together. A response is binary or whole if it is in both."""
        mine = self.whole or {}
        theirs = other.whole or {}
        # A response stays in `whole` only if both have it, and has a 0 or a 1 if either saw one.
        whole = {name: mine[name] or theirs[name] for name in mine if name in theirs}
        return Census(
            answered=self.answered + other.answered,
            lost=self.lost + other.lost,
            gaps=_added(self.gaps, other.gaps),
            absent=_added(self.absent, other.absent),
            binary=self.binary & other.binary,
            unanswered=_added(self.unanswered, other.unanswered),
            whole=whole or None,
        )

    def update(self, other: "Census") -> None:
        """Take on the other's counts, in place."""
        for each in fields(self):
            setattr(self, each.name, getattr(other, each.name))

    def too_costly(self, missing: str) -> bool:
        """Whether the candidates' gaps cost more rows than the keyword `missing` allows.

        "auto" allows half of the rows that have a response. Any other value needs only one to stay.
        """
        if missing == "auto":
            return 2 * self.lost > self.answered
        return self.lost > 0 and self.lost == self.answered

    @property
    def dropped(self) -> str:
        """The sentence that names the columns that cost rows, if any did."""
        counts = dict(self.absent)
        if self.lost:  # otherwise the candidates' gaps were filled, or cost nothing more
            counts.update(_added(self.gaps, self.unanswered))
        return f"Missing cells in the data: {_counts(counts)}." if counts else ""

    @property
    def filled(self) -> str:
        """The sentence that names the columns whose gaps were filled, if any were."""
        # Where gaps cost rows, they were dropped and not filled.
        if not self.gaps or self.lost:
            return ""
        return (
            f"Cells filled in: {_counts(self.gaps)}. Filling is meant for prediction: it can bias "
            "both the choice of terms and the coefficients."
        )

    def no_rows(self) -> InputError:
        """The error for data without a complete row, which names any columns that have gaps."""
        if not self.dropped:
            return InputError("The data has no rows.")
        return InputError(
            f"There are no rows without a missing value. {self.dropped}", names_gaps=True
        )

    def sparse(self) -> list[str]:
        """The columns to leave out, so that their gaps cost no rows.

        They are those that each lack over a tenth of the rows, and enough others to keep half.
        """
        names = []
        remaining_gaps = sum(self.gaps.values())
        for name, count in Counter(self.gaps).most_common():
            # From the emptiest column down. The remaining gaps bound the rows that are still lost.
            if 10 * count > self.answered or 2 * remaining_gaps > self.answered:
                names.append(name)
                remaining_gaps -= count
        return names


def _added(first: Mapping[str, int], second: Mapping[str, int]) -> dict[str, int]:
    """Two sets of counts by column, added up."""
    return dict(Counter(first) + Counter(second))


def _counts(counts: Mapping[str, int]) -> str:
    """For a message: "10 in 'pool', 1 in 'area'"."""
    parts = [f"{count:,} in {name!r}" for name, count in Counter(counts).most_common(_MOST_NAMED)]
    if len(counts) > _MOST_NAMED:
        parts.append(f"and some in {len(counts) - _MOST_NAMED:,} more")
    return ", ".join(parts)


def refusal(
    faults: Sequence[UnusableColumn],
    census: Census,
    missing: str,
    excluded: Iterable[str] = (),
    terms_of: Callable[[str], Iterable[str]] = lambda column: [column],
    factors: Iterable[str] = (),
    candidates: Collection[str] = (),
) -> InputError | None:
    """One error for the columns at fault and for gaps that cost too many rows; None if neither.

    It ends in the `exclude` with which the call works, unless that would leave none of the
    `candidates`. `excluded` and `factors` are the call's own keywords, and `terms_of` gives the
    terms that read a column.
    """
    unusable = [fault.column for fault in faults]
    lines: list[str] = [message_of(fault) for fault in faults[:_MOST_NAMED]]
    if len(faults) > _MOST_NAMED:
        lines.append(f"{len(faults) - _MOST_NAMED:,} more columns cannot be used either.")
    coded = [fault.column for fault in faults if fault.as_factor]
    if coded:
        lines.append(
            "For categories, as they are written, give "
            + keyword("factors", [*factors, *coded])
            + "."
        )
    names_gaps = census.too_costly(missing)
    if names_gaps:
        # The columns at fault are to be excluded anyway, so their gaps no longer count.
        other_gaps = {name: count for name, count in census.gaps.items() if name not in unusable}
        census = replace(census, gaps=other_gaps)
        unusable += census.sparse()
        lines.append(_cost_of_gaps(census))
    if not lines:
        return None

    terms = sorted(excluded)
    for name in unusable:
        terms.extend(terms_of(name))
    leaves_nothing = len(candidates) > 0 and set(terms).issuperset(candidates)
    if not leaves_nothing:
        what = "it" if len(unusable) == 1 else "these columns"
        lines.append(
            f"To fit without {what}, give " + keyword("exclude", list(dict.fromkeys(terms)))
        )
    # A few sentences make one paragraph, and more are easier to read as a list.
    separator = "\n" if len(lines) > 3 else " "
    return InputError(Message(separator).join(lines), names_gaps=names_gaps)


def _cost_of_gaps(census: Census) -> str:
    """The sentences that say how many rows the gaps would cost, and how to fit all the same."""
    advice = keyword("missing", "fill") + " keeps those rows"
    if census.lost < census.answered:
        advice += ", and " + keyword("missing", "drop") + " fits the others"
    return (
        f"Missing cells would cost {census.lost:,} of the {census.answered:,} rows that have a "
        f"response: {_counts(census.gaps)}. " + advice + "."
    )
