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
        scale = "log-odds" if self.family.is_binomial else "logarithm of the mean"
        return self._notes(f"the coefficients are for the {scale} {self._subject}")

    @property
    def ratio_notes(self) -> list[str]:
        """Those for a table of odds ratios or rate ratios."""
        scale = "odds" if self.family.is_binomial else "mean"
        return self._notes(f"each ratio multiplies the {scale} {self._subject}")

    @property
    def _subject(self) -> str:
        """What is modelled, as the words that follow "the odds" or "the mean"."""
        if not self.family.is_binomial:
            return f"of {self.name}"
        if self.event is None:
            return f"of the successes in {self.name}"
        return f"that {self.name} is {self.event!r}"

    def _notes(self, meaning: str) -> list[str]:
        """The sentence that ends with `meaning`, and any warning of fractional counts."""
        family = self.family
        notes = [f"The family is {family.name}, and {meaning}."]
        if not (self.has_whole_counts or family.is_quasi):
            trials = "Give each share's trials as weights, or use" if family.is_binomial else "Use"
            notes.append(
                "Some counts are not whole numbers, so the standard errors and criteria may not "
                f"apply. {trials} "
                + keyword("family", f"quasi{family.name}")
                + ", which estimates the variance."
            )
        return notes
