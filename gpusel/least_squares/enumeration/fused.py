"""The suffixes through the kernels: which jobs get them, and what their records mean."""

from dataclasses import replace
from functools import singledispatch
from typing import Any

import numpy as np

from gpusel.backend import Array, Backend, CupyBackend
from gpusel.kernels import suffixes as layout
from gpusel.least_squares.enumeration.best import Contenders
from gpusel.least_squares.enumeration.plan import USUAL_SUFFIX, EnumerationPlan, make_plan
from gpusel.least_squares.enumeration.prefixes import Prefixes, Walk
from gpusel.least_squares.enumeration.suffixes import complete, contests, triangles
from gpusel.least_squares.problem import LinearProblem
from gpusel.rounding import EXACT_RSS, RANK_TOLERANCE
from gpusel.subsets.goal import Goal
from gpusel.subsets.models import Models

FEWEST_MODELS = 1 << 22
"""Array code finishes fewer models than this within a few tenths of a second. A kernel could save
little there, and on a GPU or without built machine code it would have to be compiled first."""
SHORTEST_SUFFIX = 3
"""A suffix of fewer terms is left to array code."""
_LONGEST_SUFFIX = 14
# A longer suffix leaves less to array code, but the lanes need 2 ** bits prefixes to stay busy.
_PREFIX_BITS = {"numpy": 12, "cupy": 17}


def choose_plan(
    problem: LinearProblem, goal: Goal, backend: Backend, count: int = 1
) -> EnumerationPlan:
    """The plan for enumerating `count` problems like this one, by a kernel if that pays.

    It pays if the models are many, and enough terms are free of rules to make a suffix.
    """
    plain = make_plan(problem, goal, backend)
    models = plain.models * count
    if models < FEWEST_MODELS:
        return plain
    # The bit length less 1 is log₂ of the models. The prefixes take some of those bits.
    spare = models.bit_length() - 1 - _PREFIX_BITS[backend.name]  # the terms left for a suffix
    plan = make_plan(problem, goal, backend, min(max(spare, USUAL_SUFFIX), _LONGEST_SUFFIX))
    return replace(plan, fused=True) if plan.suffix >= SHORTEST_SUFFIX else plain


@singledispatch
def launch(backend: Backend, name: str, cells: int, *arguments: Any) -> None:
    """Run the kernel `name` of `kernels.suffixes` on the CPU, with `cells` of scratch per lane.

    A CuPy back end is dispatched to `_launch_on_gpu` instead.
    """
    from gpusel.kernels.suffixes import cpu

    cpu.launch(name, cells, *arguments)


@launch.register
def _launch_on_gpu(backend: CupyBackend, name: str, cells: int, *arguments: Any) -> None:
    """`launch`, for a CuPy back end."""
    from gpusel.kernels.suffixes import cuda

    cuda.launch(name, cells, *arguments)


class KernelSummary:
    """A summary of the models that complete a block of prefixes, which are too many to keep.

    For each prefix and each number of suffix terms, it has the least RSS and which model has that.
    So only the few models that may win need to be looked at again. Its arrays have the shape
    (suffix + 1, prefixes).
    """

    def __init__(self, walk: Walk, prefixes: Prefixes, with_spread: bool) -> None:
        """Run the kernel on these prefixes.

        With `with_spread` it also keeps the count, the largest and the sums of the models' RSS,
        from which `AllSubsets.spread` is made.
        """
        self.walk = walk
        self.prefixes = prefixes
        # A suffix holds from 0 to all of its terms. The kernel writes those figures, which are
        # `layout.RECORDS` in number, for each such length.
        lengths = walk.plan.suffix + 1
        out = _run(walk, prefixes, "summarise", lengths * layout.RECORDS, with_spread)
        self.records = out.reshape(lengths, layout.RECORDS, -1).swapaxes(0, 1)
        self.contests = contests(walk, prefixes, np.arange(lengths))

    def spread(self) -> tuple[Array, ...]:
        """The fields of a `Spread`, each by the length of the suffix and by prefix.

        They are the count, the least and greatest RSS, and the sums of the RSS and of its
        logarithm.
        """
        xp = self.walk.plan.backend.xp
        records = self.records
        # The kernel keeps the product of the RSS, and counts how often it had to scale that up.
        with np.errstate(divide="ignore"):
            logs = xp.log(records[layout.PRODUCT])
        logs -= records[layout.RESCALINGS] * float(np.log(layout.RESCALE))
        low = xp.where(records[layout.LOW] > EXACT_RSS, records[layout.LOW], 0.0)
        return records[layout.COUNT], low, records[layout.HIGH], records[layout.SUM], logs

    def offer(self, best: Contenders) -> None:
        """Give `best` the models that may win.

        The kernel names only the best model of each prefix and size, and the RSS of the second
        best. Where that may win too, array code tries the prefix again.
        """
        backend = self.walk.plan.backend
        xp = backend.xp
        # LOW is the least RSS of each prefix and length. It is infinite if there is no valid model,
        # and NaN then makes `sift` pass over it.
        low = self.records[layout.LOW].ravel()
        contest = self.contests.ravel()
        which, rss = best.sift(contest, xp.where(low < np.inf, low, np.nan))
        if not len(which):
            return
        second = self.records[layout.SECOND].ravel()[which]
        second_may_win = (second <= best.cutoffs[contest[which]]) & (second < np.inf)
        # PATH says which suffix has that least RSS.
        path = backend.to_host(self.records[layout.PATH].ravel()[which]).astype(np.int64)
        prefix = backend.to_host(which) % len(self.prefixes.size)

        crowded = np.unique(prefix[backend.to_host(second_may_win)])
        alone = ~np.isin(prefix, crowded)
        best.keep(*self._models(prefix[alone], path[alone], backend.to_host(rss)[alone]))
        if len(crowded):
            self._look_again(self.prefixes.take(crowded), best)

    def _models(
        self, prefix: np.ndarray, path: np.ndarray, rss: np.ndarray
    ) -> tuple[np.ndarray, Models]:
        """The problems and models that the kernel names, each by a prefix and a path.

        A path has a bit for each term of the suffix, from the highest down: 0 if it is held.
        """
        plan = self.walk.plan
        prefixes = self.prefixes
        bits = (path[:, None] >> np.arange(plan.suffix)[::-1]) & 1
        held = bits == 0
        members = prefixes.members[prefix]
        members[:, plan.order[plan.prefix :]] = held
        size = prefixes.size[prefix] + held.sum(axis=1)
        return prefixes.owner[prefix], Models(members, size, np.where(rss > EXACT_RSS, rss, 0.0))

    def _look_again(self, prefixes: Prefixes, best: Contenders) -> None:
        """Give `best` the contenders below these prefixes, by array code.

        That rounds differently, so its models are not held to the kernel's cutoffs.
        """
        xp = self.walk.plan.backend.xp
        # The unwanted sizes, which have negative cutoffs, stay closed. All others start without a
        # cutoff.
        again = Contenders(best.plan, best.nbest, xp.where(best.cutoffs < 0, -1.0, np.inf))
        for suffixes in complete(self.walk, prefixes):
            again.add(suffixes)
        best.keep(*again.found())


def weighted_sums(
    walk: Walk, prefixes: Prefixes, par: Array, *more: Any
) -> tuple[Array, Array, Array]:
    """By the kernel, sum the weights of the models that complete each prefix.

    Returns each prefix's total weight, and then two (open columns, prefixes) arrays: the weight of
    the models that hold a column, and their sum of weight × coefficient.

    `par` is `Weighting.par`, the RSS at which a model has the weight 1, by the suffix's length and
    by prefix. `more` has the kernel's other arguments for the weights.
    """
    plan = walk.plan
    out = _run(walk, prefixes, "weigh", 2 * plan.suffix + 1, _padded(plan, par), *more)
    # After the total come two rows for each open column, the last column first.
    held = out[1::2][::-1]
    slopes = out[2::2][::-1]
    return out[0], held, slopes


def scatter(
    walk: Walk, prefixes: Prefixes, factors: Array, centre: Array, par: Array, *more: Any
) -> tuple[Array, Array]:
    """By the kernel, the two sums of `AllSuffixes.scatter` for each prefix.

    They are the weighted second moments of the open columns' coefficients about `centre`, and the
    weighted σ². `factors` turn an RSS into σ², by the suffix's length and by prefix. `par` and
    `more` define the weights, as in `weighted_sums`.
    """
    plan = walk.plan
    # The kernel writes the noise, and then the lower triangle of a symmetric matrix by rows.
    i, j = np.indices((plan.suffix + 1, plan.suffix + 1))
    row = np.maximum(i, j)
    places = 1 + row * (row + 1) // 2 + np.minimum(i, j)
    arguments = (_padded(plan, par), *more, _padded(plan, factors), centre)
    out = _run(walk, prefixes, "scatter", int(places.max()) + 1, *arguments)
    return out[places], out[0]


def _run(walk: Walk, prefixes: Prefixes, name: str, rows: int, *arguments: Any) -> Array:
    """Run the kernel `name` on the prefixes' triangles, and return its (rows, prefixes) output.

    `rows` is how many numbers it writes for each prefix, and `arguments` are its own further ones.
    """
    plan = walk.plan
    count = len(prefixes.size)
    block = _padded(plan, triangles(walk, prefixes).reshape(-1, count))
    out = plan.backend.xp.empty((rows, block.shape[1]))
    # A column with no greater squared length left adds no rank.
    floor = RANK_TOLERANCE**2 if plan.dependent else 0.0
    cells = layout.work_cells(plan.suffix, name)
    launch(plan.backend, name, cells, block, out, plan.suffix, floor, *arguments)
    return out[:, :count]


def _padded(plan: EnumerationPlan, array: Array) -> Array:
    """A (rows, prefixes) array, with columns of zeros to fill the kernel's last lanes."""
    rows, count = array.shape
    # -count % m is what count lacks to the next multiple of m.
    padded = plan.backend.xp.zeros((rows, count + -count % layout.PREFIX_MULTIPLE))
    padded[:, :count] = array
    return padded
