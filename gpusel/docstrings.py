"""What `help()` shows: every keyword, and the sections Parameters, Returns and Examples.

In the source, a docstring has its text, any sections that are its own, and then an example's
`>>>` lines. `documented` adds what docstrings share.
"""

import inspect
import re
from typing import Any, TypeVar, get_args

from gpusel.keywords import FamilySearchKeywords, FileKeywords, RidgeKeywords

Public = TypeVar("Public")

_PARAMETERS = {
    name: hint.__metadata__[1]
    for group in (FileKeywords, RidgeKeywords, FamilySearchKeywords)
    for name, hint in group.__annotations__.items()
} | {
    "X": 'The predictors, as an array, a frame, a file\'s path or chunks; or a formula, "y ~ .".',
    "y": "The response, as values or a column's name; or the formula's data.",
    "criterion": '"rms", "cp", "aic", "aicc", "bic", "bicc", "ebic", "ebicc", "adj_r2", or a '
    'number c for n ln RSS + c q, with q coefficients. "auto" is "bicc" or, with p >= n - 1 '
    'candidate columns, "ebicc".',
    "nbest": "How many models to keep: of each size or, for a criterion's winner, overall.",
    "by": "A column's name, several names, or a label for each row. Each group is a problem.",
    "new": "New rows, in the form of the fitted ones; by default those themselves.",
    "unseen": 'What a level that the fit has not seen gives: "raise" an error, "nan" no '
    'prediction, or "average" the mean effect of the fitted rows.',
    "source": "The path of a local file, or an open file.",
    "rows": "Which rows of `table`, as a slice or as positions; by default all.",
    "level": "The share of cases that an interval is to cover.",
    "ax": "The matplotlib axes to draw on; by default new ones.",
    "path": "A file to write. An earlier one is replaced only on success.",
    "digits": "The fewest significant digits of a column's largest number; by default as printed.",
    "notes": "Whether to give the sentences around the tables too.",
    "ordered": "Keep the terms in the data's order, as for wavelengths, and show all of them.",
}
# Beside each of these keywords, some others have another meaning.
_BESIDE = {
    "new": {"offset": "The new rows' offset, where it did not come from a named column."},
    "vif_limit": {"include": RidgeKeywords.__annotations__["include"].__metadata__[1]},
    "sample_weight": {
        "X": "The features, as an array or a frame of numbers.",
        "y": "The target.",
        "sample_weight": "A weight for each row; see the estimator's `frequency_weights`.",
    },
    "by": {
        "X": "One design; a stack (problems, rows, columns) or a list of designs; or a formula, "
        "with `cbind(a, b)` on the left for several responses.",
        "y": "A column for each problem; a stack (problems, rows) or a list; or a formula's data.",
    },
}
_BATCH = (
    "Its `table` and `coef` have a row for each problem. Each problem drops its own incomplete "
    'rows. One that cannot be fitted has the status "failed" and a reason, and spoils no other.'
)
_RESULTS = {
    "Axes": "The matplotlib axes that were drawn on.",
    "Fit": "One model, with `terms`, `coef`, `table`, `predict` and `summary`.",
    "Fit | GlmFit": "One model, with `terms`, `coef`, `table`, `predict` and `summary`.",
    "LinearSelection | GlmSelection": "Its `table` has the models. `best()` or `model(size)` gives "
    "one as a fit.",
    "None": "Nothing.",
    "Report": "Text, which shows itself when printed.",
    "RidgeBatch": _BATCH,
    "SearchBatch": _BATCH,
    "LinearSelection": "Its `table` has the models. `best()` or `model(size)` gives one as a Fit.",
    "Self": "The estimator, fitted.",
}
# An example may use these names. Each may use those below it.
_EXAMPLE_NAMES = {
    "found": 'gpusel.best_subsets("mpg ~ .", cars, nbest=2)',
    "every": 'gpusel.all_subsets("mpg ~ wt + hp + qsec + am", cars)',
    "fit": 'gpusel.best_model("mpg ~ .", cars)',
    "shrunk": 'gpusel.ridge("mpg ~ .", cars)',
    "logistic": 'gpusel.best_model("low ~ .", births, family="binomial", criterion="aic")',
    "births": 'gpusel.example("birthwt")',
    "X, y": 'cars.drop(columns="mpg"), cars["mpg"]',
    "cars": 'gpusel.example("mtcars")',
}


def documented(public: Public) -> Public:
    """Complete the help of a function, or of a class and its public methods. No call is wrapped.

    The function or class is changed in place and returned. A class's own docstring is completed
    only if it has an example, and then inherits entries from its bases in the same module.
    """
    if not isinstance(public, type):
        _complete(public, _expanded(public), bases=[])
        return public
    for name, member in vars(public).items():
        if inspect.isfunction(member) and member.__doc__ and not name.startswith("_"):
            documented(member)
    if ">>>" in (public.__doc__ or ""):
        bases = [base for base in public.__mro__[:0:-1] if base.__module__ == public.__module__]
        _complete(public, inspect.signature(public), bases)
    return public


def _expanded(function: Any) -> inspect.Signature:
    """Give a function the signature in which its `**keywords: Unpack[Group]` is written out.

    It also gets `keyword_defaults`, which `keywords.with_defaults` reads.
    """
    signature = inspect.signature(function)
    parameters = dict(signature.parameters)
    rest = parameters.pop("keywords", None)
    if rest is None or not get_args(rest.annotation):
        return signature
    (group,) = get_args(rest.annotation)
    shared = []
    for name, hint in group.__annotations__.items():
        kind, default, _ = get_args(hint)
        shared.append(inspect.Parameter(name, rest.KEYWORD_ONLY, default=default, annotation=kind))
    function.keyword_defaults = {parameter.name: parameter.default for parameter in shared}
    function.__signature__ = signature.replace(parameters=[*parameters.values(), *shared])
    return function.__signature__


def _complete(public: Any, signature: inspect.Signature, bases: list[type]) -> None:
    """Rewrite a docstring with an entry for each parameter, and with Returns and Examples.

    A parameter's entry comes from the docstring itself, from those of the `bases`, or else from
    the shared descriptions.
    """
    described = dict(_PARAMETERS)
    for name in _BESIDE.keys() & signature.parameters:
        described |= _BESIDE[name]
    sections: dict[str, str] = {}
    for source in (*bases, public):  # the last one's text and example are kept
        text, own_sections, example = _split(source.__doc__ or "")
        # An entry is a name on a line of its own, and the indented lines below it.
        described |= re.findall(r"(?m)^(\w+)((?:\n    .*)+)", own_sections.pop("Parameters", ""))
        sections |= own_sections
    if not isinstance(public, type) and "Returns" not in sections:
        annotation = inspect.formatannotation(signature.return_annotation)
        kind = re.sub(r"[\w.]+\.|'", "", annotation)  # without modules and quotes
        first_paragraph = text.partition("\n\n")[0]
        sections["Returns"] = _entry(kind, _RESULTS.get(kind, first_paragraph))
    names = [name for name in signature.parameters if name in described]
    sections = {
        "Parameters": "\n".join(_entry(name, described[name]) for name in names),
        **sections,
        "Examples": _with_setup(example) if example else "",
    }
    titled = (f"{title}\n{'-' * len(title)}\n{body}" for title, body in sections.items() if body)
    public.__doc__ = "\n\n".join([text, *titled])


def _split(docstring: str) -> tuple[str, dict[str, str], str]:
    """A docstring's opening text, its underlined sections by title, and its example."""
    head, prompt, example = inspect.cleandoc(docstring).partition(">>>")
    text, *parts = map(str.strip, re.split(r"^(\w+)\n-{3,}$", head, flags=re.MULTILINE))
    titles = parts[::2]
    bodies = parts[1::2]
    return text, dict(zip(titles, bodies, strict=True)), prompt + example


def _entry(name: str, description: str) -> str:
    """A name, and below it its description, indented and cut into lines at spaces."""
    lines = re.findall(r"\S.{0,90}(?= |$)", " ".join(description.split()))
    return "\n    ".join([name, *lines])


def _with_setup(example: str) -> str:
    """The example after the lines that import gpusel and define the names that it uses."""
    if "import gpusel" in example:
        return example
    for name, value in _EXAMPLE_NAMES.items():
        if re.search(rf"(?<![\w.]){name}\b(?! =)", example):
            example = f">>> {name} = {value}\n{example}"
    return f">>> import gpusel\n{example}"
