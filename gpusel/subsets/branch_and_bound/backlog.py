"""How open subproblems are handed to an executor, and taken back from it."""

from gpusel.subsets.limits import Cutoffs
from gpusel.subsets.subproblems import Executor, Share, SliceResult, Subproblems


class Backlog:
    """The open subproblems that no executor holds. The newest go first: that is depth first."""

    def __init__(self, waiting: Subproblems) -> None:
        self.waiting = waiting

    def __len__(self) -> int:
        return len(self.waiting.states)

    def hand_over(self, most: int) -> Subproblems:
        """Remove up to this many subproblems, for an executor to take on."""
        staying = max(len(self) - most, 0)
        work = self.waiting.take(slice(staying, None))
        self.waiting = self.waiting.take(slice(staying))
        return work

    def take_back(self, report: SliceResult) -> None:
        """Add the subproblems that an executor returned at the end of a slice."""
        if len(report.returned.states):
            self.waiting = Subproblems.join([self.waiting, report.returned])

    def run_slice(
        self, executor: Executor, cutoffs: Cutoffs, seconds: float, share: Share
    ) -> SliceResult:
        """Feed an executor that has this backlog to itself, and run one slice of it.

        `share` says how much of its open work it is to give back, which rejoins the backlog.
        """
        work = self.hand_over(executor.capacity())
        report = executor.run(work, cutoffs, seconds, share)
        self.take_back(report)
        return report

    def recall_from(self, executor: Executor, cutoffs: Cutoffs) -> SliceResult:
        """Ask an executor to return all its work. The caller passes the report to `take_back`.

        One that is in the middle of a long step stays busy, and must be asked again.
        """
        no_work = self.hand_over(0)
        return executor.run(no_work, cutoffs, 0.0, "all")
