"""The progress bar of a long search."""

import sys
from typing import Any

import numpy as np

from gpusel.criteria import statistic
from gpusel.search.goal import Effort, Goal
from gpusel.search.models import Outcome
from gpusel.search.problem import Problem

_SILENT_SECONDS = 1.0


class ProgressBar:
    """Appears once a search has run for a second, and is gone when it ends."""

    def __init__(self, problem: Problem, goal: Goal, effort: Effort) -> None:
        self.problem, self.goal, self.effort = problem, goal, effort
        self.wanted = effort.progress
        if self.wanted is None:
            self.wanted = "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
        self.bar: Any = None
        self.due = _SILENT_SECONDS

    def is_due(self, elapsed: float) -> bool:
        return bool(self.wanted) and elapsed >= self.due

    def show(self, elapsed: float, outcome: Outcome) -> None:
        self.due, models = elapsed + 0.25, outcome.models
        if not len(models.size):
            return
        gaps = 1 - outcome.lower_bound / np.where(models.rss > 0, models.rss, np.nan)
        gap, sample = np.nan_to_num(gaps).max(), self.problem.sample
        criterion = self.goal.criterion if self.goal.criterion is not None else "bicc"
        if self.problem.k > 0:
            best = f"{(gaps <= 0).sum()} of {len(gaps)} proved"
        else:
            values = statistic(criterion, models.rss * sample.tss, models.size, sample)
            value = values[0] if self.goal.criterion is not None else values.min()
            best = f"best {criterion if isinstance(criterion, str) else 'value'} {value:.6g}"
        limit = self.effort.time_limit
        done = elapsed / limit if limit else None
        self._draw(f"{elapsed:.0f} s   {best}   gap {gap:.2%}", done)

    def _draw(self, text: str, done: float | None) -> None:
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

    def close(self) -> None:
        if self.bar is not None:
            self.bar.stop()
