"""The progress of long work: a bar, and now and then a line on standard error."""

import sys
from typing import Any

import numpy as np

from gpusel.criteria import DEFAULT_CRITERION
from gpusel.subsets.goal import Effort, Goal
from gpusel.subsets.models import Outcome
from gpusel.subsets.scale import Scale

_SILENT_SECONDS = 1.0
_FIRST_REMINDER, _REMINDER_GROWTH = 10.0, 3.0


class ProgressBar:
    """Appears once work has run for a second, and is gone when it is closed.

    Lines that stay are written with or without a terminal: after 10 s, and then ever more rarely.
    """

    def __init__(self, effort: Effort, advice: str = "Ctrl-C stops it.") -> None:
        self.effort, self.wanted, self.advice = effort, effort.progress, advice
        if self.wanted is None:
            self.wanted = "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
        self.bar: Any = None
        self.due = _SILENT_SECONDS
        if not effort.reminders:  # reading may have taken the first seconds
            first = max(_FIRST_REMINDER, effort.elapsed + _SILENT_SECONDS)
            effort.reminders.append(np.inf if effort.progress is False else first)

    def is_due(self) -> bool:
        return self.effort.elapsed >= min(
            self.due if self.wanted else np.inf, self.effort.reminders[-1]
        )

    def show(self, text: str, done: float | None = None) -> None:
        """`done` is the share of the work that is done; by default, of the time limit."""
        elapsed, limit = self.effort.elapsed, self.effort.time_limit
        if elapsed >= self.effort.reminders[-1]:
            self.effort.reminders.append(_REMINDER_GROWTH * elapsed)
            self._remind(f"gpusel has worked for {elapsed:.0f} s: {text.replace('   ', ', ')}.")
        if not self.wanted:
            return
        self.due, text = elapsed + 0.25, f"{elapsed:.0f} s   {text}"
        done = elapsed / limit if done is None and limit else done
        if self.bar is None:
            from rich.console import Console
            from rich.progress import BarColumn, Progress

            forced = True if self.effort.progress and "ipykernel" not in sys.modules else None
            self.bar = Progress(
                "Searching",
                BarColumn(bar_width=20),
                "{task.description}",
                console=Console(stderr=True, force_terminal=forced),
                auto_refresh=False,
                transient=True,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            self.bar.add_task(text, total=None if done is None else 1.0)
            self.bar.start()
        self.bar.update(self.bar.task_ids[0], description=text, completed=done, refresh=True)

    def _remind(self, line: str) -> None:
        line = f"{line} {self.advice}"
        if self.bar is not None:
            self.bar.console.print(line, markup=False, highlight=False, soft_wrap=True)
        elif sys.stderr is not None:
            print(line, file=sys.stderr, flush=True)

    def close(self) -> None:
        if self.bar is not None:
            self.bar.stop()


def ways_to_stop(effort: Effort, exact: bool = True) -> str:
    keeps = "Ctrl-C stops it and keeps the best models found"
    if effort.time_limit is not None:
        return f"{keeps}, as the time limit of {effort.time_limit:g} s will."
    return f"{keeps}. So does a time_limit; {'a tolerance or ' * exact}a max_size shortens it."


def standing(scale: Scale, goal: Goal, outcome: Outcome) -> str:
    """The best value so far, and the widest gap."""
    models = outcome.models
    if not len(models.size):
        return "no model yet"
    gaps = np.nan_to_num(1 - outcome.lower_bound / np.where(models.loss > 0, models.loss, np.nan))
    losses = models.loss * scale.null_loss
    if not scale.has_criteria:
        return f"least {scale.loss_words} {losses.min():.6g}   gap {gaps.max():.2%}"
    criterion = scale.resolve(DEFAULT_CRITERION if goal.criterion is None else goal.criterion)
    values = scale.statistic(criterion, losses, models.size)
    value = values.min() if goal.criterion is None else values[0]
    name = criterion if isinstance(criterion, str) else "value"
    return f"best {name} {value:.6g}   gap {gaps.max():.2%}"
