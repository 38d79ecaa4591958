"""The one function that the R package calls, through reticulate or through rpy2."""

import warnings
from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any, Never

import numpy as np

import gpusel
from gpusel.criteria import Criterion
from gpusel.errors import InputError, Interrupted, TimeLimitWarning, UnusableColumn, message_of
from gpusel.inputs.design.summary import identifier
from gpusel.inputs.frames import times
from gpusel.inputs.frames.census import Census, refusal
from gpusel.inputs.frames.table import Labels
from gpusel.inputs.frames.text import TextColumn, kind_of_text, looks_numeric
from gpusel.r import drop_ins, stored, views
from gpusel.r.designs import RDesign, read_design
from gpusel.r.questions import QUESTIONS
from gpusel.r.series import check_dates
from gpusel.r.spelling import in_r
from gpusel.r.values import plain

Options = dict[str, Any] | list[Never]
"""Keywords. An empty list of R's has no names, so it arrives as a list, and `dict` takes either."""

# The names that R/times.R has for the kinds of text, by which it refuses new rows of another kind.
_KINDS_IN_R = {
    times.NUMBERS: "number",
    times.LOCAL: "date",
    times.DAY_FIRST: "date",
    times.MONTH_FIRST: "date",
    times.ZONED: "instant",
    times.DURATION: "clock",
    times.TWO_PARTS: "clock",
}


def call(action: str, request: dict[str, Any]) -> dict[str, Any]:
    """Do the one of the `ACTIONS` that R names, with the `request`'s entries as its arguments.

    The reply has the value or the error, whether Ctrl-C was pressed, and any warnings, which R then
    signals itself. Nothing is raised, since rpy2 would lose it. The entry `excluded_in_r` is no
    argument: it names the columns that R left out, for the advice in an error's message.
    """
    excluded = request.pop("excluded_in_r", ())
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        # R's NA is a signalling NaN, so NumPy complains of any arithmetic on it.
        warnings.filterwarnings("ignore", "invalid value encountered", RuntimeWarning)
        try:
            reply = _act(action, request)
        except KeyboardInterrupt:
            reply = {"value": None, "error": None, "interrupted": True}
        except Exception as error:
            reply = failure(error, excluded)
    return {**reply, "warnings": [_condition(warning.message) for warning in caught]}


def _act(action: str, request: dict[str, Any]) -> dict[str, Any]:
    """Run one of the `ACTIONS` on the request's entries, and give its value in a reply for R.

    A `design` among the entries is first read into an RDesign.
    """
    if "design" in request:
        request["design"] = read_design(request["design"])
    interrupted = False
    try:
        result = ACTIONS[action](**request)
    except Interrupted as stop:  # R gets the best models that were found
        result = stop.selection
        interrupted = True
    value = plain(_presented(result, request.get("design")))
    return {"value": value, "error": None, "interrupted": interrupted}


def failure(error: Exception, excluded: Sequence[str] = ()) -> dict[str, Any]:
    """The reply for an error. `excluded` has the columns that R left out of the design."""
    return {"error": _condition(error, excluded)}


def _compute(design: RDesign, function: str, options: Options) -> object:
    """Call one of the public functions, such as "best_model" or "batch.ridge".

    `options` has its keywords. The design's row labels, if R sent any, are the folds of a
    cross-validation or of ridge, and otherwise a batch's groups.
    """
    keywords = dict(options)
    if design.labels is not None:
        labels_are_folds = function in ("cross_validate", "ridge")
        keywords["folds" if labels_are_folds else "by"] = design.labels
    # attrgetter follows a dotted name, as in "batch.ridge".
    return attrgetter(function)(gpusel)(design, **keywords)


def _ask(design: RDesign, state: stored.State, question: str, options: Options) -> object:
    """Ask an earlier result for an attribute, a method's answer, or one of `QUESTIONS`.

    The result is restored from the `state` that R kept, and the `design` that R sends again.
    `question` is the name of what is wanted, and `options` has its keywords.
    """
    result = stored.restore(state, design)
    if question in QUESTIONS:
        return QUESTIONS[question](result, **dict(options))
    answer = getattr(result, question)
    return answer(**dict(options)) if callable(answer) else answer


def _problem(design: RDesign, state: stored.State, position: int) -> object:
    """The result of the problem at this `position`, from 0, of the batch that `state` holds.

    It is stored against its own design, since from now on R sends the rows of that problem alone.
    """
    batch = stored.restore(state, design)
    result = batch[batch.index[position]]
    # A chosen model has its design through its selection, and any other result has it itself.
    own_design = getattr(result, "selection", result).design
    return _presented(result, own_design)


def _compare(
    models: list[dict[str, Any]], names: list[str], criterion: Criterion | None
) -> dict[str, Any]:
    """Run `gpusel.compare` on some of R's results, and give the parts from which R prints it.

    Each of the `models` has the `design` and the `state` from which a result is restored.
    """
    restored = [stored.restore(model["state"], read_design(model["design"])) for model in models]
    comparison = gpusel.compare(*restored, names=names, criterion=criterion)
    return {
        "by_model": list(comparison.by_model.values()),
        "measures": comparison.measures,
        "criteria": comparison.ranking,
        "notes": [note for note in (comparison.refusal, *comparison.remarks) if note],
    }


def _lm_ridge(design: RDesign, lambdas: np.ndarray) -> dict[str, Any]:
    """The components of MASS's `ridgelm` object at these lambdas, for R's drop-in `lm.ridge`."""
    from gpusel.api.ridge import lm_ridge

    return lm_ridge(design, lambdas=lambdas)


def _regsubsets(design: RDesign, options: dict[str, Any], nested: bool) -> dict[str, Any]:
    """The search behind R's drop-in `regsubsets`. `options` has the keywords of `best_subsets`.

    `nested` is leaps' argument. If it is false, a stepwise method also lists the extra models that
    leaps would.
    """
    found = gpusel.best_subsets(design, **options)
    if found.status == "heuristic" and not nested:
        found = drop_ins.with_leading_columns(found, options["method"])
    return {**drop_ins.leaps_search(found), **_for_later(found, design)}


def _numbers(columns: list[dict[str, Any]], always: bool) -> list[Any]:
    """Read some of R's columns of text as numbers, dates or times, as Python's readers would.

    A column has its `name`, its distinct `cells`, and each row's place among those in `codes`,
    counting from 1. Its answer has the `values` and their `kind`, or the `reason` why it cannot be
    read, or is None if it holds categories. With `always`, every column must be numbers, and one
    that is not raises an error.
    """
    numbers: list[Any] = []
    for column in columns:
        labels = Labels.of_codes(column["codes"] - 1, column["cells"])
        if not always and not looks_numeric(labels):
            numbers.append(None)
            continue
        try:
            kind = kind_of_text(labels)
            text = TextColumn(
                labels, column["name"], lambda row: f"row {row + 1}", advise_file_options=False
            )
            numbers.append({"values": text.numbers(kind), "kind": _KINDS_IN_R[kind]})
        except UnusableColumn as fault:
            if always:
                raise
            numbers.append({"reason": fault.reason})
    return numbers


def _refuse(
    faults: dict[str, dict[str, str]],
    levels: dict[str, int],
    rows: int,
    answered: int,
    lost: int,
    gaps: dict[str, int],
    readers: dict[str, list[str]],
    missing: str,
    excluded: list[str],
    factors: list[str],
) -> None:
    """Raise the one message for all that R's `check_columns` found.

    By column, `faults` has why its text cannot be read, `levels` its count of levels if those are
    too many for the `rows`, `gaps` its count of missing cells, and `readers` the terms that use it.
    Of the rows that have a response, which number `answered`, the gaps cost `lost`.

    `missing`, `excluded` and `factors` are the call's own keywords, on which the message's advice
    builds. Nothing is raised if no column is at fault and the gaps are acceptable.
    """
    found = [
        UnusableColumn(name, fault["reason"], as_factor=True)
        for name, fault in dict(faults).items()
    ]
    found += [identifier(name, count, rows) for name, count in dict(levels).items()]
    census = Census(answered, lost, dict(gaps))
    error = refusal(found, census, missing, excluded, readers.__getitem__, factors)
    if error is not None:
        raise error


def _covariance(path: str) -> dict[str, Any]:
    """Read a covariance matrix from a file, for R.

    A dense one comes with its rows' names. A sparse one comes as its shape and its cells, whose
    rows `i` and columns `j` count from 1.
    """
    from gpusel.inputs.covariance import read_matrix

    matrix, names = read_matrix(path)
    if isinstance(matrix, np.ndarray):
        # A vector of variances becomes a matrix of one column.
        return {"dense": matrix.reshape(len(matrix), -1), "names": names}
    cells = matrix.tocoo()
    return {"i": cells.row + 1, "j": cells.col + 1, "x": cells.data, "shape": np.array(cells.shape)}


ACTIONS: dict[str, Callable[..., Any]] = {
    "compute": _compute,
    "ask": _ask,
    "problem": _problem,
    "compare": _compare,
    "lm_ridge": _lm_ridge,
    "regsubsets": _regsubsets,
    "numbers": _numbers,
    "covariance": _covariance,
    "refuse": _refuse,
    "check_dates": check_dates,
}


def _presented(result: object, design: Any) -> object:
    """A result with all that R needs to print it, and to ask more of it later.

    `design` is the one that R will send again with those questions. A value that is not one of
    gpusel's results, such as a table, is returned as it is.
    """
    view = views.view(result)
    return result if view is None else {**_for_later(result, design), **view}


def _for_later(result: object, design: RDesign) -> dict[str, Any]:
    """What R keeps in order to ask more of a result later.

    `state` is the stored result, without its rows. `kept` has the places in R's matrix of the rows
    that were fitted, counting from 1, or is None if no row was dropped.
    """
    kept = design.rows.labels().to_numpy() + 1 if design.n_dropped else None
    return {"kept": kept, "state": stored.store(result, design)}


def _condition(raised: Any, excluded: Sequence[str] = ()) -> dict[str, Any]:
    """R's class for an error or a warning, and its message, with any advice in R's spelling.

    `excluded` has the columns that R left out of the design, which advice to exclude others must
    name too.
    """
    message = message_of(raised).spelled(lambda advice: in_r(advice, excluded))
    if isinstance(raised, InputError):
        return {"class": "gpusel_input_error", "message": message}
    if isinstance(raised, TimeLimitWarning):
        return {"class": "gpusel_time_limit", "message": message}
    return {"class": None, "message": message or type(raised).__name__}
