"""Data that need not fit in memory: files, iterables of chunks, and Dask frames and arrays."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any

import pandas as pd

from gpusel.errors import InputError
from gpusel.inputs.design.coding import FrameCoding
from gpusel.inputs.design.design import Design
from gpusel.inputs.design.matrix import explains_itself
from gpusel.inputs.design.options import DesignOptions, as_names, is_names
from gpusel.inputs.design.shift import sample_span
from gpusel.inputs.design.specification import specify
from gpusel.inputs.files import TableFile
from gpusel.inputs.frames.frames import is_dask
from gpusel.inputs.streams.chunks import Chunks
from gpusel.inputs.streams.local import FileChunks, IterableChunks
from gpusel.inputs.streams.rows import Passes, StreamRows
from gpusel.parallel import thread_count


def stream_design(
    formula: str | None, source: Any, y: Any, options: DesignOptions, client: Any
) -> Design:
    """The Design of data that comes in chunks: a large file, an iterable or a Dask collection.

    The first arguments are as `read_call` gives them, and `client` is any Dask client. The terms
    come from a sample. The rows are read now only for levels, knots, fills or origins.
    """
    roles = {"y": y, "weights": options.weights, "offset": options.offset}
    values = {
        role: given for role, given in roles.items() if given is not None and not is_names(given)
    }
    chunks = _chunks(source, values, thread_count(options.threads), client)
    # A response among the roles that the caller did not pass came with the chunks themselves.
    chunks_are_pairs = "y" in chunks.roles and "y" not in values
    if chunks_are_pairs and (formula or y) is not None:
        raise InputError("The chunks are pairs (X, y), so give neither a formula nor another y.")
    roles |= chunks.roles  # from here on, every role is the name of a column
    sample = chunks.sample()
    if formula is None and roles["y"] is None:
        raise InputError("Say what to explain: give a formula, or the response's name as y.")

    options = replace(options, weights=roles["weights"], offset=roles["offset"])
    frame = chunks.as_frame(sample.rows)
    spec = specify(formula or as_names(roles["y"]), frame, options)
    inputs = [] if formula else options.predictors(frame.names, roles["y"])
    _check_response_is_no_term(sample.rows, spec.terms, chunks.roles.get("y", ()))

    passes = Passes(chunks, spec)
    with passes.explaining():
        summary = passes.summary()
        coding = FrameCoding(passes.spec, summary, inputs)
    rows = StreamRows(passes, coding)

    # The sample can save the pass that finds the origins of powers. But if a column in use came
    # from a later chunk, its rows are not real ones, and serve only where no pass is possible.
    if sample.late and not chunks.replay_obstacle():
        own_names = dict(zip(map(str, sample.rows.columns), frame.names, strict=True))
        if any(own_names[name] in spec.columns for name in sample.late):
            return coding.design(rows, passes.census)
    first_rows = sample.rows.iloc[sample_span(len(sample.rows))].set_axis(frame.names, axis=1)
    return coding.design(rows, passes.census, lambda: spec.complete_rows(first_rows))


def _check_response_is_no_term(
    sample: pd.DataFrame, terms: Iterable[str], responses: Collection[str]
) -> None:
    """Refuse a response that came as values, if it is also a column of X.

    Where X has a column of the same name, the response is in the `sample` under that name in
    brackets, as `responses` lists it. It is refused if that column is among the `terms`, and has
    the same values.
    """
    for name in terms:
        if f"({name})" in responses and name in sample:
            response = sample[f"({name})"]
            if (sample[name].eq(response) | response.isna()).all():
                raise explains_itself(name)


def _chunks(source: Any, values: dict[str, Any], threads: int, client: Any) -> Chunks:
    """The Chunks that read this source: a Dask collection, a TableFile or any iterable.

    `values` has those of `y`, `weights` and `offset` that are not names of columns. Only Dask data
    can be paired with such values.
    """
    if is_dask(source):
        from gpusel.inputs.streams.partitions import DaskChunks

        return DaskChunks(source, values, client)
    if values:
        raise InputError(
            f"When the data comes in chunks, {next(iter(values))} must be the name of a column."
        )
    if isinstance(source, TableFile):
        return FileChunks(source, threads)
    return IterableChunks(source, threads)
