"""The progress of long work: a bar, and now and then a line on standard error."""

import sys
from typing import TYPE_CHECKING

import numpy as np

from gpusel.criteria import DEFAULT_CRITERION
from gpusel.subsets.goal import Effort, Goal
from gpusel.subsets.models import Outcome
from gpusel.subsets.scale import Scale

if TYPE_CHECKING:
    from rich.progress import Progress

SILENT_SECONDS = 1.0
"""Work that ends sooner shows no progress."""
FIRST_REMINDER = 10.0
"""After so many seconds, the first line of progress is written."""
_REMINDER_GROWTH = 3.0  # each further line comes after this many times as long
_REDRAW_SECONDS = 0.25


class ProgressBar:
    """Appears once work has run for a second, and is gone when it is closed.

    Lines that stay are written with or without a terminal: after 10 s, and then ever more rarely.
    """

    def __init__(self, effort: Effort, advice: str = "Ctrl-C stops it.") -> None:
        self.effort = effort
        self.advice = advice
        self.wanted = effort.progress
        """Whether to draw a bar. By default, that is in a notebook and on a terminal."""
        if self.wanted is None:
            self.wanted = _in_notebook() or bool(sys.stderr and sys.stderr.isatty())
        self.bar: Progress | None = None
        self.due = SILENT_SECONDS
        """When the bar is next drawn."""
        if not effort.reminders:  # reading may have taken the first seconds
            first = max(FIRST_REMINDER, effort.elapsed + SILENT_SECONDS)
            effort.reminders.append(np.inf if effort.progress is False else first)

    def is_due(self) -> bool:
        """Whether it is time to `show` the bar or a line."""
        next_bar = self.due if self.wanted else np.inf
        # The last of the reminders is the time at which the next line is due.
        next_line = self.effort.reminders[-1]
        return self.effort.elapsed >= min(next_bar, next_line)

    def show(self, text: str, done: float | None = None) -> None:
        """Draw the bar with this text, and write it as a line if one is due.

        `done` is the share of the work that is done; by default, of the time limit.
        """
        elapsed = self.effort.elapsed
        if elapsed >= self.effort.reminders[-1]:
            self.effort.reminders.append(_REMINDER_GROWTH * elapsed)
            # Three spaces separate the parts of a bar's text. In a sentence, commas do.
            self.remind(f"gpusel has worked for {elapsed:.0f} s: {text.replace('   ', ', ')}.")
        if not self.wanted:
            return
        self.due = elapsed + _REDRAW_SECONDS
        text = f"{elapsed:.0f} s   {text}"
        if done is None and self.effort.time_limit:
            done = elapsed / self.effort.time_limit
        if self.bar is None:
            self.bar = self._new_bar()
            self.bar.add_task(text, total=None if done is None else 1.0)
            self.bar.start()
        self.bar.update(self.bar.task_ids[0], description=text, completed=done, refresh=True)

    def _new_bar(self) -> "Progress":
        """A bar on standard error. With `progress=True`, it is drawn even without a terminal."""
        from rich.console import Console
        from rich.progress import BarColumn, Progress

        forced = True if self.effort.progress and not _in_notebook() else None
        return Progress(
            "Searching",
            BarColumn(bar_width=20),
            "{task.description}",
            console=Console(stderr=True, force_terminal=forced),
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )

    def remind(self, line: str) -> None:
        """Write a line that stays, with the advice on how to stop."""
        line = f"{line} {self.advice}"
        if self.bar is not None:
            self.bar.console.print(line, markup=False, highlight=False, soft_wrap=True)
        elif sys.stderr is not None:
            print(line, file=sys.stderr, flush=True)

    def close(self) -> None:
        """Remove the bar, if one was drawn."""
        if self.bar is not None:
            self.bar.stop()


def _in_notebook() -> bool:
    """Whether this runs in a Jupyter kernel, which can draw a bar though it is no terminal."""
    return "ipykernel" in sys.modules


def ways_to_stop(effort: Effort, exact: bool = True) -> str:
    """Advice on how to end a long search. Only an `exact` one takes a tolerance."""
    keeps = "Ctrl-C stops it and keeps the best models found"
    if effort.time_limit is not None:
        return f"{keeps}, as the time limit of {effort.time_limit:g} s will."
    shorteners = "a tolerance or a max_size" if exact else "a max_size"
    return f"{keeps}. So does a time_limit; {shorteners} shortens it."


def standing(scale: Scale, goal: Goal, outcome: Outcome) -> str:
    """A line of progress: the best value so far, and the widest gap to a lower bound."""
    models = outcome.models
    if not len(models.size):
        return "no model yet"
    positive_loss = np.where(models.loss > 0, models.loss, np.nan)
    gaps = np.nan_to_num(1 - outcome.lower_bound / positive_loss)  # an exact fit has no gap
    losses = models.loss * scale.null_loss
    if not scale.has_criteria:
        return f"least {scale.loss_words} {losses.min():.6g}   gap {gaps.max():.2%}"
    criterion = scale.resolve(DEFAULT_CRITERION if goal.criterion is None else goal.criterion)
    values = scale.statistic(criterion, losses, models.size)
    # Under a criterion the winner comes first. A search by size shows the best value of the default
    # criterion.
    value = values.min() if goal.criterion is None else values[0]
    name = criterion if isinstance(criterion, str) else "value"
    return f"best {name} {value:.6g}   gap {gaps.max():.2%}"
