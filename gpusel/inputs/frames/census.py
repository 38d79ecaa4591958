"""What a pass over the rows counts, and the one message for all the columns that cannot be used."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from gpusel.errors import InputError, UnusableColumn

_MOST_NAMED = 12


@dataclass
class Census:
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
        mine = self.whole or {}
        theirs = other.whole or {}
        whole = {name: mine[name] or theirs[name] for name in mine if name in theirs}
        return Census(
            self.answered + other.answered,
            self.lost + other.lost,
            dict(Counter(self.gaps) + Counter(other.gaps)),
            dict(Counter(self.absent) + Counter(other.absent)),
            self.binary & other.binary,
            dict(Counter(self.unanswered) + Counter(other.unanswered)),
            whole or None,
        )

    def too_costly(self, missing: str) -> bool:
        """Whether the candidates' gaps cost more rows than `missing` allows."""
        return (
            2 * self.lost > self.answered if missing == "auto" else 0 < self.lost == self.answered
        )

    @property
    def dropped(self) -> str:
        """The sentence that names the columns that cost rows, if any did."""
        gaps = Counter(self.gaps) + Counter(self.unanswered)
        counts = self.absent | (gaps if self.lost else {})
        return f"Missing cells in the data: {_counts(counts)}." if counts else ""

    @property
    def filled(self) -> str:
        if not self.gaps or self.lost:
            return ""
        return (
            f"Cells filled in: {_counts(self.gaps)}. Filling is meant for prediction: it can bias "
            "both the choice of terms and the coefficients."
        )

    def no_rows(self) -> InputError:
        if not self.dropped:
            return InputError("The data has no rows.")
        return InputError(f"There are no rows without a missing value. {self.dropped}")

    def sparse(self) -> list[str]:
        """Those that each lack over a tenth of the rows, and enough others to keep half of them."""
        names, rest = [], sum(self.gaps.values())
        for name, count in Counter(self.gaps).most_common():
            if 10 * count > self.answered or 2 * rest > self.answered:
                names.append(name)
                rest -= count
        return names


def _counts(counts: Mapping[str, int]) -> str:
    shown = [f"{count:,} in {name!r}" for name, count in Counter(counts).most_common(_MOST_NAMED)]
    more = len(counts) - len(shown)
    return ", ".join(shown) + f", and some in {more:,} more" * (more > 0)


def refusal(
    faults: Sequence[UnusableColumn],
    census: Census,
    missing: str,
    excluded: Iterable[str] = (),
    terms_of: Callable[[str], Iterable[str]] = lambda column: [column],
    factors: Iterable[str] = (),
) -> InputError | None:
    """It ends in the `exclude` with which the call works. None if nothing is wrong.

    `excluded` and `factors` are the call's own, and `terms_of` gives those that read a column.
    """
    lines, names = [str(fault) for fault in faults[:_MOST_NAMED]], [f.column for f in faults]
    if len(faults) > _MOST_NAMED:
        lines.append(f"{len(faults) - _MOST_NAMED:,} more columns cannot be used either.")
    if coded := [fault.column for fault in faults if fault.as_factor]:
        lines.append(f"For categories, as they are written, give factors={[*factors, *coded]!r}.")
    if census.too_costly(missing):
        census = replace(census, gaps={n: c for n, c in census.gaps.items() if n not in names})
        names += census.sparse()
        drop = ", and missing='drop' fits the others" * (census.lost < census.answered)
        lines.append(
            f"Missing cells would cost {census.lost:,} of the {census.answered:,} rows that have a "
            f"response: {_counts(census.gaps)}. missing='fill' keeps those rows{drop}."
        )
    if not lines:
        return None
    terms = dict.fromkeys([*sorted(excluded), *(term for n in names for term in terms_of(n))])
    what = "it" if len(names) == 1 else "these columns"
    lines.append(f"To fit without {what}, give exclude={list(terms)!r}")
    return InputError(("\n" if len(lines) > 3 else " ").join(lines))
