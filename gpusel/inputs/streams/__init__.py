"""Data that need not fit in memory: files, iterables of chunks, and Dask frames and arrays."""

from dataclasses import replace
from typing import Any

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
    """`make_design` for a stream. The rows are read now only for levels, knots or origins."""
    roles = {"y": y, "weights": options.weights, "offset": options.offset}
    values = {role: v for role, v in roles.items() if v is not None and not is_names(v)}
    chunks = _chunks(source, values, thread_count(options.threads), client)
    if chunks.roles.get("y") and "y" not in values and (formula or y) is not None:
        raise InputError("The chunks are pairs (X, y), so give neither a formula nor another y.")
    roles |= chunks.roles
    sample = chunks.sample()
    if formula is None and roles["y"] is None:
        raise InputError("Say what to explain: give a formula, or the response's name as y.")

    options = replace(options, weights=roles["weights"], offset=roles["offset"])
    spec = specify(formula or as_names(roles["y"]), sample, options)
    inputs = [] if formula else options.predictors(map(str, sample), roles["y"])
    for name in spec.terms:  # a response is put in brackets if X has its name too
        if f"({name})" in chunks.roles.get("y", ()) and name in sample:
            cells, response = sample[name], sample[f"({name})"]
            if (cells.eq(response) | response.isna()).all():
                raise explains_itself(name)
    passes = Passes(chunks, spec)
    with passes.explaining():
        summary = passes.summary()
        coding = FrameCoding(passes.spec, summary, inputs)
    rows = StreamRows(passes, coding)
    mismatched = set(spec.columns).intersection(sample.attrs.get("late", ()))
    if mismatched and not chunks.replay_obstacle():
        return coding.design(rows, passes.census)
    first = sample.iloc[sample_span(len(sample))]
    return coding.design(rows, passes.census, lambda: spec.complete_rows(first))


def _chunks(source: Any, values: dict[str, Any], threads: int, client: Any) -> Chunks:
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
