"""From a caller's arguments to Problems, and the key of each."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from gpusel.batch.problems import Problems
from gpusel.errors import InputError
from gpusel.inputs.batches import design_in_memory, levels_of, number_labels, stacked_design
from gpusel.inputs.design.design import Design
from gpusel.inputs.prepare import make_design, read_call
from gpusel.parallel import thread_count


def read_problems(
    x: Any, y: Any, by: Any, data: Any = None, **keywords: Any
) -> tuple[Problems, pd.Index]:
    keywords["keep_infinite"] = True
    make = partial(Problems, separate=True, threads=thread_count(keywords.get("threads")))
    formula, source, y = read_call(x, y, data)
    listed = isinstance(source, list | tuple) and len(source) > 0 and np.ndim(source[0]) == 2
    if listed or len(getattr(source, "shape", ())) == 3:
        if by is not None or len(source) == 0 or (y is None and not (listed and formula)):
            raise InputError("A stack needs one or more designs, a response for each, and no by=.")
        if listed:
            problems = make(*_of_list(formula, source, y, keywords), len(source))
        else:
            problems = make(stacked_design(source, y, **keywords), count=len(source))
        return problems, pd.RangeIndex(len(source), name="problem")

    x, y = (source, y) if formula is None else (formula, source)
    missing = keywords.get("missing", "drop")
    keywords = {"many": True, "keep_missing_responses": missing != "raise"} | keywords
    design, labels = design_in_memory(x, y, "by", by, **keywords)
    responses = pd.Index(design.responses, name="response")
    if not isinstance(y, np.ndarray) and len(set(design.responses)) < len(responses):
        twice = responses[responses.duplicated()][0]
        raise InputError(f"The response {twice!r} is given twice. Give each its own name.")
    if labels is None:
        return make(design), responses
    codes, keys = number_labels(labels)
    if missing == "raise" and (codes < 0).any():
        raise InputError(
            f"by has a missing value in row {codes.argmin() + 1} (counting from 1). Fill it in, "
            "or use missing='drop'."
        )
    keys = keys.rename("group") if keys.names == [None] else keys
    if len(responses) > 1:
        tiled = responses[np.tile(np.arange(len(responses)), len(keys))]
        keys = pd.MultiIndex.from_arrays([*levels_of(keys.repeat(len(responses))), tiled])
    return make(design, codes, len(keys) // len(responses)), keys


def _of_list(
    formula: str | None, designs: Any, y: Any, keywords: dict[str, Any]
) -> tuple[Design, np.ndarray]:
    """Designs with the same columns and any number of rows, as the groups of one table."""
    heights = [len(design) for design in designs]

    def joined(name: str, parts: Any) -> Any:
        if not hasattr(parts, "__len__") or [np.shape(a) for a in parts] != [(n,) for n in heights]:
            raise InputError(
                f"X is a list of {len(heights)} designs, so {name} must be a list as long, with "
                "a value for each row of each design."
            )
        return np.concatenate(parts)

    columns = {tuple(getattr(x, "columns", range(np.shape(x)[-1]))) for x in designs}
    if len(columns) > 1:
        raise InputError("The designs of a batch must have the same columns, and these differ.")
    frames = all(isinstance(design, pd.DataFrame) for design in designs)
    x = pd.concat(designs) if frames else np.concatenate(designs)
    for name in ("weights", "offset"):
        if not isinstance(keywords.get(name), str | None):
            keywords[name] = joined(name, keywords[name])
    y = y if isinstance(y, str | None) else joined("y", y)
    design = make_design(*((x, y) if formula is None else (formula, x)), **keywords)
    return design, np.repeat(np.arange(len(heights)), heights)
