"""`compare`."""

from collections.abc import Mapping, Sequence

from gpusel.criteria import DEFAULT_CRITERION, Criterion, check_criterion
from gpusel.docstrings import documented
from gpusel.errors import InputError, listed, true_or_false
from gpusel.results.base.model import FittedModel
from gpusel.results.subsets.comparison import Comparison, make_comparison

# The extended BIC and Cp depend on a search's other candidates, so two searches' values differ.
_CRITERIA = ("aic", "aicc", "bic", "bicc")


@documented
def compare(
    *models: FittedModel,
    names: Sequence[str] | None = None,
    criterion: Criterion | None = None,
    stars: bool = False,
) -> Comparison:
    """Put models side by side: their coefficients, and below them their criteria and weights.

    Criteria can be compared only between models of the same response, rows and weights. For other
    models they are left out, and the printout says why.

    Parameters
    ----------
    models
        Fits, and also averages and ridge fits, which have no criteria.
    names
        One for each model. By default they are numbered.
    criterion
        That of `delta` and `weight`: "aic", "aicc", "bic", "bicc" or a number, as in `best_model`.
        By default it is "bicc". If one is given, models that cannot be compared are an error.
    stars
        Mark the estimates whose p-values are below 0.05, 0.01 and 0.001.

    Returns
    -------
    Comparison
        It prints and exports the table, and has the frames `coef`, `std_error` and `criteria`.

    >>> both = gpusel.compare(gpusel.fit("mpg ~ wt", cars), gpusel.fit("mpg ~ wt + hp", cars))
    """
    named = _named(models, names)
    comparison = make_comparison(named, _checked(criterion), true_or_false("stars", stars))
    if criterion is not None and comparison.refusal:
        raise InputError(comparison.refusal)
    return comparison


def _named(models: Sequence[FittedModel], names: Sequence[str] | None) -> dict[str, FittedModel]:
    """The checked models by their names, which are by default "Model 1", "Model 2" and so on."""
    if not models:
        raise InputError("Give compare some models, such as those of gpusel.fit.")
    for model in models:
        if not isinstance(model, FittedModel):
            is_many = isinstance(model, Sequence | Mapping) and not isinstance(model, str)
            advice = "Write compare(*models)." if is_many else "A search gives them by best()."
            raise InputError(f"compare takes fitted models, not a {type(model).__name__}. {advice}")
    if names is None:
        names = [f"Model {number}" for number in range(1, len(models) + 1)]
    labels = [names] if isinstance(names, str) else [str(name) for name in names]
    if len(labels) != len(models) or len(set(labels)) < len(labels):
        raise InputError(
            f"names must have a different name for each of the {len(models)} models, not "
            f"{listed(labels) or 'none'}."
        )
    return dict(zip(labels, models, strict=True))


def _checked(given: Criterion | None) -> Criterion:
    """The criterion to compare by. It must mean the same for models of different searches."""
    criterion = check_criterion(given)
    if criterion == DEFAULT_CRITERION:
        return "bicc"
    if isinstance(criterion, str) and criterion not in _CRITERIA:
        raise InputError(
            f"Models are compared by one of {listed(_CRITERIA)} or a number, not by {criterion!r}."
        )
    return criterion
