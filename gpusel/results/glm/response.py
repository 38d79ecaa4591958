"""What a result knows of its response."""

from typing import NamedTuple

from gpusel.advice import keyword
from gpusel.glm.families import Family, family_named


class Response(NamedTuple):
    family_name: str
    name: str
    """For a response of successes and failures, that of the successes."""
    event: str | int | None
    """The level that counts as a success, or else True or 1. None for shares and counts."""
    has_counts: bool
    """False if each row is all successes or all failures, which cannot show overdispersion."""
    has_whole_counts: bool
    known_dispersion: float | None
    """The caller's for a quasi family, or None if it is estimated. It is 1 for the others."""

    @property
    def family(self) -> Family:
        return family_named(self.family_name)

    @property
    def notes(self) -> list[str]:
        """The sentences that say what the coefficients mean, and warn of fractional counts."""
        family = self.family
        if not family.is_binomial:
            meaning = f"for the logarithm of the mean of {self.name}"
        elif self.event is None:
            meaning = f"for the log-odds of the successes in {self.name}"
        else:
            meaning = f"for the log-odds that {self.name} is {self.event!r}"
        notes = [f"The family is {family.name}, and the coefficients are {meaning}."]
        if not (self.has_whole_counts or family.is_quasi):
            trials = "Give each share's trials as weights, or use" if family.is_binomial else "Use"
            notes.append(
                "Some counts are not whole numbers, so the standard errors and criteria may not "
                f"apply. {trials} "
                + keyword("family", f"quasi{family.name}")
                + ", which estimates the variance."
            )
        return notes
