"""The vocabulary of the stored format: each kind of object, its fields, and its class today.

The keys and the stored names of the fields are in users' files, so they never change.

- If a class is moved or renamed, correct its home.
- If an attribute is renamed, write "stored=attribute".
- For a new attribute, give it a default in its class, and add its name. If it holds a value for
  each row, also take it out in `sharing.py`.
- If an attribute goes, move its name to `retired`.
- For a new class, add an entry. A new result also needs a rule in `vetting.py`.
- If what is stored has to be converted, do that in `finish`.
- If a default changes, a stored result must go on using the old one, as `GoalWithDefault` does.
"""

import math
from dataclasses import replace
from operator import attrgetter, methodcaller
from typing import Any

from gpusel.store.kind import Fields, Kind


def _with_problem(values: Fields) -> None:
    """Rebuild a search's Problem from its Factor. It is not stored, and so is free to change.

    `values` has the selection's fields as they were read, and is changed in place.
    """
    from gpusel.least_squares.wide.engine import choose_engine

    k = values.pop("k")
    stored_sigma2 = values.pop("sigma2")
    # k is the ridge penalty, and sigma2 the variance of Cp, which is NaN if there was none.
    sigma2 = None if math.isnan(stored_sigma2) else stored_sigma2
    engine = choose_engine(values["factor"], values["design"].terms, values["goal"], k, sigma2)
    values["problem"] = engine.problem


def _is_penalised(values: Fields) -> bool:
    """Whether the stored fit with these fields comes from a search with a ridge penalty."""
    return values["selection"].k > 0


def _is_of_deviances(values: Fields) -> bool:
    """Whether a stored cross-check is that of a logistic or Poisson search."""
    # Only such a cross-check's table of subsets has this column.
    return "gpusel_deviance" in values["subsets"]


def _with_family(values: Fields) -> None:
    """In the fields that were read of a Scale, put the Family in place of its stored name."""
    from gpusel.glm.families import family_named

    values["family"] = family_named(values.pop("family_name"))


def _with_penalised_scale(values: Fields) -> None:
    """Give a batch's Scale its ridge penalty, which earlier versions kept in the request."""
    found = values["found"]
    k = values["request"].k
    if k != found.scale.k:
        values["found"] = replace(found, scale=found.scale.with_penalty(k))


def _own_sums(selection: Any) -> Fields:
    """A trimmed search's Factor, cut down to the columns that it has.

    It is given as plain fields. As a Factor, `sharing` would rotate it a second time.
    """
    from gpusel.reduction.columns import of_columns

    return KINDS["factor"].fields_of(of_columns(selection.factor, selection.columns))


def _with_factor(values: Fields) -> None:
    """Undo `_own_sums`: put the stored columns back among all those of the design."""
    from gpusel.reduction.columns import among_columns

    own = KINDS["factor"].build(values.pop("sums"))
    p = len(values["design"].terms.column_names)
    values["factor"] = among_columns(own, values["columns"], p)


def _with_code(values: Fields) -> None:
    """In the fields that were read of BorrowedRows, restore the function that codes the rows.

    It is the method `block` of a coding. A method cannot be stored, so its coding was.
    """
    values["_code"] = values.pop("coding").block


def _with_verdict(values: Fields) -> None:
    """Keep whether the data had changed when it was stored, in place of its fingerprint.

    A copy owns its arrays, and another machine would round their fingerprint differently.
    """
    values["_verdict"] = values.pop("changed")


def _with_census(values: Fields) -> None:
    """Give an empty Census to a stream that was stored before streams had one."""
    from gpusel.inputs.frames.census import Census

    values.setdefault("census", Census())


def _with_spline(values: Fields) -> None:
    """Rebuild SciPy's cubic spline from its stored knots and coefficients."""
    from scipy import interpolate

    values["spline"] = interpolate.BSpline(values.pop("knots"), values.pop("coefficients"), 3)


def _search(home: str, more: str = "") -> Kind:
    """The Kind of a least-squares selection whose class is at `home`, as "module:name".

    `more` names the fields that it has beyond those of every selection.
    """
    return Kind(
        home,
        f"design factor goal outcome {more}",
        derived={"k": attrgetter("k"), "sigma2": attrgetter("problem.scale.sigma2")},
        unstored="problem",
        finish=_with_problem,
    )


_FIT = "selection row criterion sandwich origins"
_FIT_CACHED = "estimates=_estimates press rows=_rows durbin_watson"
_GLM_SEARCH = "design factor outline=problem goal outcome response"
_GOAL = "nbest min_size max_size criterion tolerance within"
_RSS_SCALE = "n intercept tss sum_log_weights sigma2 p error_parameters"
_BATCH = "problems index stacks places"
_PROBLEMS = (
    "design backend reasons offered n_unlabelled n_responses bounds is_stack block=all_rows labels "
    "marks=row_checksums absent codings shift response_marks=response_checksums"
)

KINDS = {
    # Results
    "selection": _search("gpusel.results.linear_subsets.selection:LinearSelection"),
    "all subsets": _search(
        "gpusel.results.linear_subsets.all_subsets:AllSubsets", "tallied press threads weighted_by"
    ),
    "fit": Kind(
        "gpusel.results.linear.fit:Fit",
        _FIT,
        cached=_FIT_CACHED,
        variants={"gpusel.results.linear.penalised:PenalisedFit": _is_penalised},
    ),
    "sandwich": Kind("gpusel.results.linear.robust:Sandwich", "name root df negative"),
    "average": Kind(
        "gpusel.results.average.average:Average",
        "selection criterion weighting sums shares chains prior origins",
        cached="covariance=_covariance",
        unstored="effort",
    ),
    "ridge": Kind(
        "gpusel.results.ridge.fit:RidgeFit",
        "design spectrum k rule settings grid origins",
        cached="press rules=_rules",
    ),
    "ridges": Kind("gpusel.results.ridge.fits:RidgeFits", "design spectrum choice settings grid"),
    "search batch": Kind(
        "gpusel.batch.selection:SearchBatch",
        f"{_BATCH} request found criterion",
        finish=_with_penalised_scale,
    ),
    "ridge batch": Kind("gpusel.batch.shrinkage:RidgeBatch", f"{_BATCH} penalty fitted"),
    "cross-validation": Kind(
        "gpusel.resampling.cross_validation:CrossValidation",
        "selection sizes squares weights names fold_of n_unseen status n_proved by_criterion "
        "held_out constant_in",
    ),
    "stability": Kind(
        "gpusel.resampling.subsampling:Stability",
        "terms response criterion scheme winners positions n_dropped reason status ran_on n_proved "
        "data_notes family",
    ),
    "comparison": Kind(
        "gpusel.results.subsets.comparison:Comparison",
        "by_model measures ranking refusal remarks stars",
    ),
    "cross-check": Kind(
        "gpusel.r.crosscheck.report:CrossCheck",
        "subsets whole_terms ridge notes",
        variants={"gpusel.r.crosscheck.glm:GlmCrossCheck": _is_of_deviances},
    ),
    "factor": Kind(
        "gpusel.reduction.factor:Factor",
        "root qty residual n sum_weights sum_log_weights origin centre intercept backend columns "
        "correlation error_parameters whitened_weights",
    ),
    # What is left of a fit whose search's sums would give a row away
    "trimmed fit": Kind(
        "gpusel.store.trimmed_fit:TrimmedFit",
        f"{_FIT} n_withheld withheld",
        cached=f"{_FIT_CACHED} members=_members",
        variants={"gpusel.store.trimmed_fit:TrimmedPenalisedFit": _is_penalised},
    ),
    "trimmed selection": Kind(
        "gpusel.store.trimmed_fit:TrimmedSelection",
        "design outline=problem goal outcome columns",
        derived={"sums": _own_sums},
        unstored="factor",
        finish=_with_factor,
    ),
    "outline": Kind(
        "gpusel.subsets.problem:Problem", "terms starts scale full_size aliased", unstored="vetoes"
    ),
    # Logistic and Poisson models
    "glm selection": Kind(
        "gpusel.results.glm.selection:GlmSelection", _GLM_SEARCH, cached="separated=_separated"
    ),
    "glm all subsets": Kind(
        "gpusel.results.glm.all_subsets:GlmAllSubsets",
        f"{_GLM_SEARCH} weighted_by every",
        cached="separated=_separated",
    ),
    "glm cross-validation": Kind(
        "gpusel.resampling.family_validation:GlmCrossValidation",
        "selection sizes squares weights names fold_of n_unseen status n_proved by_criterion "
        "held_out constant_in aucs n_separated",
    ),
    "glm batch": Kind(
        "gpusel.batch.families:GlmBatch", f"{_BATCH} request found criterion response"
    ),
    "batch family": Kind("gpusel.batch.families:BatchFamily", "name dispersion event columns"),
    "glm average": Kind(
        "gpusel.results.glm.average:GlmAverage",
        "selection criterion weighting prior origins",
        unstored="sums shares chains effort",
    ),
    "trimmed glm selection": Kind("gpusel.store.glm:TrimmedGlmSelection", _GLM_SEARCH),
    "glm fit": Kind(
        "gpusel.results.glm.fit:GlmFit",
        _FIT,
        cached="maximum=_maximum members=_members auc profiles=_profiles drops=_drops",
    ),
    "maximum": Kind(
        "gpusel.results.glm.maximum:Maximum", "finite pearson information informed_size n_separated"
    ),
    "response": Kind(
        "gpusel.results.glm.response:Response",
        "family_name name event has_counts has_whole_counts known_dispersion",
    ),
    "deviance sample": Kind(
        "gpusel.glm.scale:DevianceScale",
        "n p intercept null_deviance saturated_log_likelihood dispersion default_price",
        derived={"family_name": attrgetter("family.name")},
        unstored="family",
        finish=_with_family,
    ),
    # What a search found
    "goal": Kind("gpusel.subsets.goal:Goal", _GOAL),
    "goal with a default": Kind("gpusel.results.subsets.kept:GoalWithDefault", f"{_GOAL} default"),
    "given model": Kind("gpusel.results.subsets.kept:GivenModel", _GOAL),
    "models": Kind("gpusel.subsets.models:Models", "members size rss=loss"),
    "outcome": Kind(
        "gpusel.subsets.models:Outcome", "models rank lower_bound status nodes device_nodes"
    ),
    "outcomes": Kind(
        "gpusel.least_squares.stack.problems:StackOutcome",
        "owner models rank lower_bound status device_nodes",
    ),
    "sample": Kind("gpusel.least_squares.scale:RssScale", _RSS_SCALE),
    "penalised sample": Kind("gpusel.least_squares.scale:PenalisedScale", f"{_RSS_SCALE} penalty"),
    "spread": Kind(
        "gpusel.least_squares.enumeration.all_models:Spread", "models low high total total_log"
    ),
    "weighting": Kind(
        "gpusel.averaging.weighting:Weighting", "par n shift by_term by_count", unstored="widening"
    ),
    "prior": Kind("gpusel.averaging.weighting:Prior", "g models"),
    "chains": Kind("gpusel.averaging.sampling:Chains", "inclusion sweeps converged"),
    "mean covariance": Kind(
        "gpusel.results.average.mean_covariance:MeanCovariance", "first second noise df mixes"
    ),
    "sums": Kind(
        "gpusel.averaging.enumerated:WeightedSums",
        "weight inclusion coefficients passed_on dependencies",
    ),
    "request": Kind("gpusel.batch.search:Request", "terms goal sigma2 k"),
    "found": Kind("gpusel.batch.search:BatchOutcome", "outcome sample=scale reasons"),
    "held out": Kind("gpusel.resampling.cross_validation:HeldOut", "rows folds observed predicted"),
    "scheme": Kind("gpusel.resampling.subsampling:Scheme", "resamples n drawn bootstrap seed"),
    # Ridge
    "spectrum": Kind(
        "gpusel.shrinkage.spectrum:Spectrum",
        "factor scale x_scale unit left right live values scores rss condition responses "
        "unpenalised",
        unstored="copies",
    ),
    "unpenalised": Kind(
        "gpusel.shrinkage.spectrum:IncludedColumns", "columns vectors scores overlap rank"
    ),
    "settings": Kind("gpusel.shrinkage.choice:Settings", "vif_limit A h1 h2 folds seed"),
    "choice": Kind("gpusel.shrinkage.choice:Choice", "k rule reason"),
    "penalty": Kind("gpusel.batch.shrinkage:Penalty", "k scale settings grid"),
    # How data becomes columns
    "design": Kind(
        "gpusel.inputs.design.design:Design",
        "terms rows coding responses intercept backend shift powers census correlation series_note "
        "family",
        unstored="source",
    ),
    "autoregression": Kind("gpusel.inputs.design.correlation:Autoregression", "rho timeline"),
    "timeline": Kind("gpusel.inputs.design.timeline:Timeline", "steps series"),
    "covariance": Kind(
        "gpusel.inputs.design.correlation:GivenCovariance", "variances correlations"
    ),
    "census": Kind(
        "gpusel.inputs.frames.census:Census", "answered lost gaps absent binary unanswered whole"
    ),
    "terms": Kind(
        "gpusel.inputs.design.terms:Terms",
        "items column_names include constant first_levels conflicts max_vif",
    ),
    "term": Kind("gpusel.inputs.design.terms:Term", "names columns parents"),
    "matrix coding": Kind(
        "gpusel.inputs.design.matrix:MatrixCoding",
        "terms offered sources parts response has_offset intercept backend from_frame",
    ),
    "frame coding": Kind(
        "gpusel.inputs.design.coding:FrameCoding",
        "plan=spec inputs backend levels spelled learned recipes shift owners terms classes",
    ),
    "one response": Kind("gpusel.batch.single:OneResponse", "coding response"),
    "plan": Kind(
        "gpusel.inputs.design.specification:Specification",
        "terms responses offsets columns categorical unnamed choices screen intercept hierarchy "
        "all_levels offset_as_values shift codes twofold dates fills time_kinds truths "
        "class_response",
    ),
    "choices": Kind(
        "gpusel.inputs.design.choices:Choices", "include exclude groups conflicts max_vif"
    ),
    "screen": Kind(
        "gpusel.inputs.frames.screening:Screen",
        "missing weights optional backend keep_infinite roles responses tolerated",
    ),
    "argument": Kind("gpusel.inputs.frames.table:Argument", "name columns"),
    "recipe": Kind("gpusel.inputs.design.coding:Recipe", "variables skips width"),
    "call": Kind("gpusel.inputs.formula.syntax:Call", "function args keywords"),
    "literal": Kind("gpusel.inputs.formula.syntax:Literal", "value text"),
    "shift": Kind("gpusel.inputs.design.shift:Shift", "origins places"),
    "powers": Kind("gpusel.inputs.formula.powers:Powers", "terms places factors movable"),
    "coded term": Kind("gpusel.inputs.formula.powers:CodedTerm", "variables skips columns"),
    "monomial": Kind("gpusel.inputs.formula.powers:Monomial", "powers rest"),
    "polynomial": Kind("gpusel.inputs.formula.bases:Polynomial", "degree powers suffixes families"),
    "orthogonal": Kind(
        "gpusel.inputs.formula.bases:OrthogonalPolynomials", "centre unit degree state"
    ),
    "b-spline": Kind("gpusel.inputs.formula.bases:BSpline", "degree intercept knots ends suffixes"),
    "natural spline": Kind(
        "gpusel.inputs.formula.bases:NaturalSpline",
        "low width suffixes",
        derived={"knots": attrgetter("spline.t"), "coefficients": attrgetter("spline.c")},
        unstored="spline",
        finish=_with_spline,
    ),
    "statistic": Kind("gpusel.inputs.formula.functions:LearnedStatistic", "value"),
    "scale": Kind("gpusel.inputs.formula.functions:LearnedScale", "centre unit"),
    "numpy": Kind("gpusel.backend:Backend"),
    "cupy": Kind("gpusel.backend:CupyBackend", local=True),
    # Rows
    "absent rows": Kind("gpusel.store.sharing:AbsentRows", "n_dropped vetted"),
    "block": Kind("gpusel.inputs.design.rows:Block", "x y weights offset"),
    "table": Kind("gpusel.inputs.frames.table:Table", "columns positions index"),
    "labels": Kind("gpusel.inputs.frames.table:Labels", "codes levels declared numeric"),
    "copied rows": Kind(
        "gpusel.inputs.design.memory:CopiedRows", "used=_used n_dropped block=_block"
    ),
    "borrowed rows": Kind(
        "gpusel.inputs.design.memory:BorrowedRows",
        "used=_used n_dropped scan=_scan spans=_spans",
        derived={"coding": attrgetter("_code.__self__")},
        unstored="_code",
        finish=_with_code,
    ),
    "scan": Kind(
        "gpusel.inputs.design.memory:Scan",
        "table screen threads cells kept",
        derived={"changed": methodcaller("changed")},
        unstored="_fingerprint _verdict census",
        finish=_with_verdict,
    ),
    "repeated rows": Kind("gpusel.inputs.design.repeated:RepeatedRows", "rows counts"),
    "own rows": Kind("gpusel.inputs.design.memory:OwnRows", "block index n_dropped intact"),
    "problems": Kind("gpusel.batch.problems:Problems", _PROBLEMS),
    "problems without rows": Kind(
        "gpusel.store.sharing:ProblemsWithoutRows",
        f"{_PROBLEMS} dropped vetted",
    ),
    # Streams
    "streamed rows": Kind(
        "gpusel.inputs.streams.rows:StreamRows", "passes=_passes coding=_coding", local=True
    ),
    "passes": Kind(
        "gpusel.inputs.streams.rows:Passes",
        "plan=spec tally=counts census",
        derived={"chunks": lambda passes: passes.chunks.for_pickle(passes.spec)},
        retired="emptiest",
        finish=_with_census,
    ),
    "tally": Kind("gpusel.inputs.streams.rows:RowCounts", "dropped kept checksum"),
    "file chunks": Kind("gpusel.inputs.streams.local:FileChunks", "file threads stamp roles"),
    "listed chunks": Kind(
        "gpusel.inputs.streams.local:IterableChunks",
        "threads roles names=_names peeked=_peeked vouched=notices_changes",
        unstored="_rest _again",
    ),
    "dask chunks": Kind(
        "gpusel.inputs.streams.partitions:DaskChunks", "roles", unstored="client _data"
    ),
    "file": Kind(
        "gpusel.inputs.files.table:TableFile",
        "source sep decimal encoding skip sheet chunk_cells header names=given_names na_values "
        "date_format value_labels",
    ),
    "source": Kind("gpusel.inputs.files.source:Source", "name path content encoding", local=True),
}

_NAMES = {home: name for name, kind in KINDS.items() for home in (kind.home, *kind.variants)}


def name_of(value: object) -> str | None:
    """The name of an object's kind, if it has one."""
    return _NAMES.get(f"{type(value).__module__}:{type(value).__qualname__}")
