"""Which of a search's models wins at each size, and by each criterion."""

import numpy as np

from gpusel.batch.search import BatchOutcome
from gpusel.least_squares.stack.problems import map_scale
from gpusel.rounding import tie_width
from gpusel.subsets.models import Models
from gpusel.subsets.ranking import Keys, keys_of, rank_models

NO_MODEL = -1


def best_at_most(owner: np.ndarray, models: Models, limits: np.ndarray) -> np.ndarray:
    """(problems, limits): the position of each problem's best model of at most each size.

    `owner` has each model's problem, in rising order. A problem has one model of a size at most.
    The smaller model wins a tie.
    """
    # (problems, sizes from 0). The last owner is the last problem.
    shape = (owner[-1] + 1, max(models.size.max(), limits.max()) + 1)
    best = np.full(shape, NO_MODEL)
    best[owner, models.size] = np.arange(len(owner))
    least = np.full(shape, np.inf)
    least[owner, models.size] = models.loss
    # Usually each size beats the one before it by more than a tie, and is then its own winner.
    every_size_gains = (least[:, 1:] + tie_width(least[:, 1:]) < least[:, :-1]).all()
    if every_size_gains:
        return best[:, limits]
    # Otherwise a winner is carried up through the sizes until one clearly beats it.
    for size in range(1, shape[1]):
        smaller_wins = least[:, size - 1] <= least[:, size] + tie_width(least[:, size])
        best[smaller_wins, size] = best[smaller_wins, size - 1]
        least[smaller_wins, size] = least[smaller_wins, size - 1]
    return best[:, limits]


def chosen_by_criteria(found: BatchOutcome, criteria: tuple[str, ...]) -> np.ndarray:
    """(problems, criteria): the position of each criterion's winner among all the models.

    It is NO_MODEL where a criterion chooses nothing.
    """
    models = found.outcome.models
    owner = found.outcome.owner
    # The Scale has values for each problem, and each model takes its owner's.
    scale_of_models = map_scale(lambda values: values[owner], found.scale)
    by_criterion = [keys_of(models, name, scale_of_models) for name in criteria]
    # All the models under the first criterion, then all under the second, and so on.
    keys = Keys(*map(np.concatenate, zip(*by_criterion, strict=True)))
    # Each pair of a problem and a criterion is one contest, so that one call decides them all.
    criterion, model = np.divmod(np.arange(len(keys.value)), len(owner))
    contest = owner[model] * len(criteria) + criterion
    # Only the best one of each contest is kept.
    first, _ = rank_models(models.take(model), keys, contest, 1)
    chosen = np.full((len(found.reasons), len(criteria)), NO_MODEL)
    # A contest's number is its position in the flattened (problems, criteria) array.
    chosen.flat[contest[first]] = model[first]
    return chosen
