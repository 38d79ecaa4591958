"""From a caller's arguments to Problems, and the key of each."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from gpusel.advice import keyword
from gpusel.batch.making import make_problems
from gpusel.batch.problems import Problems
from gpusel.errors import InputError
from gpusel.inputs.batches import design_in_memory, levels_of, number_labels, stacked_design
from gpusel.inputs.design.design import Design
from gpusel.inputs.prepare import make_design, read_call
from gpusel.parallel import thread_count


def read_problems(
    x: Any, y: Any, by: Any, data: Any = None, **keywords: Any
) -> tuple[Problems, pd.Index]:
    """The problems of a call to a function of `gpusel.batch`, and their keys.

    `x`, `y`, `by` and `data` are the caller's arguments, and the `keywords` go to `make_design`. A
    list of designs or a 3-D array gives a problem for each design, keyed by its position. Any other
    data is one table, whose problems are its responses in each group.
    """
    keywords["keep_infinite"] = True  # so that an infinite cell spoils only its own problem
    threads = thread_count(keywords.get("threads"))
    formula, source, y = read_call(x, y, data)
    is_list = isinstance(source, list | tuple) and len(source) > 0 and np.ndim(source[0]) == 2
    is_array = len(getattr(source, "shape", ())) == 3
    if not (is_list or is_array):
        x, y = (source, y) if formula is None else (formula, source)
        return _of_table(x, y, by, keywords, threads)

    has_responses = y is not None or (is_list and bool(formula))
    if by is not None or len(source) == 0 or not has_responses:
        raise InputError(
            "A stack needs one or more designs, a response for each, and no " + keyword("by") + "."
        )
    if is_list:
        design, groups = _of_list(formula, source, y, keywords)
    else:
        design = stacked_design(source, y, **keywords)
        groups = None
    problems = make_problems(design, groups, len(source), separate=True, threads=threads)
    return problems, pd.RangeIndex(len(source), name="problem")


def _of_table(
    x: Any, y: Any, by: Any, keywords: dict[str, Any], threads: int
) -> tuple[Problems, pd.Index]:
    """The problems of one table, and their keys: each response, in each group if `by` is given.

    The keys are the responses' names, the groups' labels or, with several of each, both. A row that
    lacks one response is kept for the others, unless the call refuses missing cells.
    """
    refuses_gaps = keywords.get("missing", "drop") == "raise"
    keywords = {"many": True, "keep_missing_responses": not refuses_gaps} | keywords
    design, labels = design_in_memory(x, y, "by", by, **keywords)
    responses = pd.Index(design.responses, name="response")
    if not isinstance(y, np.ndarray) and len(set(design.responses)) < len(responses):
        twice = responses[responses.duplicated()][0]
        raise InputError(f"The response {twice!r} is given twice. Give each its own name.")
    if labels is None:
        return make_problems(design, separate=True, threads=threads), responses

    groups, keys = number_labels(labels)
    if refuses_gaps and (groups < 0).any():
        raise InputError(
            f"by has a missing value in row {groups.argmin() + 1} (counting from 1). Fill it in, "
            "or use " + keyword("missing", "drop") + "."
        )
    problems = make_problems(design, groups, len(keys), separate=True, threads=threads)
    # Labels that came without a name get one, for the table's index.
    if keys.names == [None]:
        keys = keys.rename("group")
    if len(responses) > 1:
        key_groups = keys.repeat(len(responses))
        key_responses = responses[np.tile(np.arange(len(responses)), len(keys))]
        keys = pd.MultiIndex.from_arrays([*levels_of(key_groups), key_responses])
    return problems, keys


def _of_list(
    formula: str | None, designs: Sequence[Any], y: Any, keywords: dict[str, Any]
) -> tuple[Design, np.ndarray]:
    """Join a list of designs into one Design, and give the position in the list of each row's own.

    The designs must have the same columns, but may have any number of rows. `y`, and the weights
    and offset among the `keywords`, are a column's name or a list with a vector for each design.
    """
    heights = [len(design) for design in designs]

    def joined(name: str, parts: Any) -> np.ndarray:
        """An argument that has a vector for each design, as one vector."""
        shapes = [np.shape(part) for part in parts] if hasattr(parts, "__len__") else None
        if shapes != [(height,) for height in heights]:
            raise InputError(
                f"X is a list of {len(heights)} designs, so {name} must be a list as long, with "
                "a value for each row of each design."
            )
        return np.concatenate(parts)

    columns = {tuple(getattr(x, "columns", range(np.shape(x)[-1]))) for x in designs}
    if len(columns) > 1:
        raise InputError("The designs of a batch must have the same columns, and these differ.")
    are_frames = all(isinstance(design, pd.DataFrame) for design in designs)
    x = pd.concat(designs) if are_frames else np.concatenate(designs)
    for name in ("weights", "offset"):
        if not isinstance(keywords.get(name), str | None):
            keywords[name] = joined(name, keywords[name])
    if not isinstance(y, str | None):
        y = joined("y", y)
    arguments = (x, y) if formula is None else (formula, x)
    return make_design(*arguments, **keywords), np.repeat(np.arange(len(heights)), heights)
