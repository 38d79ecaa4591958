"""What all plots share. Each plot takes an Axes, or makes one, and returns it."""

import math
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache

import numpy as np
import pandas as pd
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.text import Text
from matplotlib.ticker import MaxNLocator

from gpusel.errors import true_or_false
from gpusel.results.text.parts import visible

# Okabe and Ito's colours, which stay apart for colour-blind readers and in grey.
MAIN = "#0072B2"
MARK = "#D55E00"
MUTED = "#999999"

FIGURE_SIZE = (6.0, 4.0)
MOST_LABELS = 80
"""Beyond this many terms, a plot with a line for each shows only the leading ones."""
MOST_VECTOR_POINTS = 5000
"""More points than this are rasterised, which keeps a PDF small."""

_PROFILE_SIZE = (7.5, 4.0)
_MOST_PROFILE_LABELS = 20
_INCHES_PER_LABEL = 0.17
_INCHES_PER_LETTER = 0.07


def get_axes(ax: Axes | None, size: tuple[float, float] = FIGURE_SIZE) -> Axes:
    """The caller's Axes, in the caller's style, or else that of a new figure of this size."""
    if ax is not None:
        return ax
    from matplotlib import pyplot

    ax = pyplot.subplots(figsize=size, layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def plain(name: object, most: int = 40) -> str:
    """A user's name as a label that matplotlib will not read as mathematics.

    A name of more than `most` letters loses its middle.
    """
    text = visible(str(name))
    if len(text) > most:
        start = text[: most // 2]
        # One of the `most` letters is kept for the ellipsis.
        end = text[len(text) - (most - 1) // 2 :]
        text = f"{start}…{end}"
    return text.replace("$", r"\$")


def with_glyphs(ax: Axes) -> Axes:
    """Let each label fall back on installed fonts, for the letters that its own font lacks."""
    for label in ax.findobj(Text):
        if not isinstance(label, Text) or label.get_text().isascii():
            continue
        own_font = font_manager.findfont(label.get_fontproperties())
        letters = frozenset(letter for letter in label.get_text() if letter.isprintable())
        families = _families_with(letters - _letters_in(own_font, letters))
        if families:
            label.set_fontfamily([*label.get_fontfamily(), *families])
    return ax


def _letters_in(font_path: str, letters: frozenset[str]) -> frozenset[str]:
    """Those of these letters that the font in this file can draw."""
    face = font_manager.get_font(font_path)
    return frozenset(letter for letter in letters if face.get_char_index(ord(letter)))


@lru_cache(maxsize=256)
def _families_with(letters: frozenset[str]) -> tuple[str, ...]:
    """Some installed fonts that together have as many of these letters as any do."""
    families = []
    fonts = font_manager.fontManager.ttflist
    # Upright fonts without serifs match the rest best.
    for font in sorted(fonts, key=lambda f: (f.style != "normal", "Sans" not in f.name, f.name)):
        if not letters:
            break
        if re.search("last ?resort", font.name, re.IGNORECASE):  # it draws only boxes
            continue
        with suppress(OSError, RuntimeError):  # matplotlib's list may be out of date
            found = _letters_in(font.fname, letters)
            if found:
                families.append(font.name)
                letters -= found
    return tuple(families)


def whole_ticks(axis: Axis) -> None:
    """Put an axis's ticks only at whole numbers, as sizes need."""
    axis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))


def legend_above(ax: Axes) -> None:
    """Put the legend above the axes, where it hides no data."""
    ax.legend(
        frameon=False,
        fontsize="small",
        loc="lower right",
        bbox_to_anchor=(1, 1),
        borderaxespad=0,
        ncols=2,
    )


def labelled_rows(ax: Axes | None, names: Iterable[object], width: float = 4.5) -> Axes:
    """An Axes with a labelled line for each name, from the top.

    A new figure grows to hold them, and has `width` inches beside the labels. The font shrinks if
    the lines are close.
    """
    names = list(names)
    labels = [plain(name) for name in names]
    if len(set(labels)) < len(set(names)):  # they differ only in what was cut out
        labels = [plain(name, most=120) for name in names]
    margin = _INCHES_PER_LETTER * max(map(len, labels), default=0)
    # In inches: 1.2 for the axis and the margins, and at least 2.4 in all.
    height = max(2.4, 1.2 + _INCHES_PER_LABEL * len(labels))
    ax = get_axes(ax, (width + margin + 0.5, height))
    # The height of one line in points, of which an inch has 72. A label fills at most 85% of it.
    points_each = ax.bbox.height / ax.figure.dpi * 72 / max(len(labels), 1)
    ax.set_yticks(np.arange(len(labels)), labels, fontsize=min(9.0, 0.85 * points_each))
    # The axis runs downwards, with half a line to spare at each end.
    ax.set_ylim(max(len(labels), 1) - 0.5, -0.5)
    ax.tick_params(axis="y", length=0)
    return with_glyphs(ax)


def some_names(names: Sequence[object], most: int) -> tuple[np.ndarray, list[str]]:
    """At most `most` evenly spaced positions among the names, and their labels.

    They are the ticks of an axis that is too short for all the names.
    """
    positions = np.arange(0, len(names), max(math.ceil(len(names) / most), 1))
    return positions, [plain(names[position], most=24) for position in positions.tolist()]


def profile(values: pd.Series, label: str, ax: Axes | None = None) -> Axes:
    """Draw a value for each column or term as filled steps, in their own order.

    That suits ordered columns, such as a spectrum's. `label` names the values on the y axis.
    """
    ax = get_axes(ax, _PROFILE_SIZE)
    # Each value's step is centred on its position.
    edges = np.arange(len(values) + 1) - 0.5
    ax.stairs(values.to_numpy(), edges, fill=True, color=MAIN, edgecolor=MAIN, linewidth=0.6)
    ax.axhline(0, color=MUTED, linewidth=0.6, zorder=0)
    positions, labels = some_names(values.index, _MOST_PROFILE_LABELS)
    ax.set_xticks(positions, labels, rotation=45, ha="right", rotation_mode="anchor", fontsize=9)
    ax.set(xlim=(edges[0], edges[-1]), ylabel=label)
    return with_glyphs(ax)


def share_bars(
    shares: pd.Series, label: str, ax: Axes | None = None, ordered: bool = False
) -> Axes:
    """Draw a bar for each term's share from 0 to 1, such as its inclusion probability.

    The largest come first, and very many are cut off. If they are `ordered`, all are drawn in their
    own order. `label` names the shares on their axis.
    """
    if true_or_false("ordered", ordered):
        ax = profile(shares, label, ax)
        ax.set_ylim(0, 1.02)
        return ax
    shown = shares.sort_values(ascending=False, kind="stable")
    if len(shown) > MOST_LABELS:
        # Of very many terms, only those with some share are shown, and at least one.
        shown = shown.iloc[: np.clip((shown > 0).sum(), 1, MOST_LABELS)]
    ax = labelled_rows(ax, shown.index)
    bars = ax.barh(np.arange(len(shown)), shown.to_numpy(), height=0.7, color=MAIN)
    font_size = ax.get_yticklabels()[0].get_fontsize() if len(shown) else None
    ax.bar_label(bars, fmt="%.2f", padding=3, fontsize=font_size)
    # Beyond this line, a term is more often in than out.
    ax.axvline(0.5, color=MUTED, linestyle="--", linewidth=0.8, zorder=0)
    if len(shown) < len(shares):
        label += f" (the highest {len(shown)} of {len(shares):,} terms)"
    # The room beyond 1 is for the bars' labels.
    ax.set(xlim=(0, 1.1), xticks=np.linspace(0, 1, 6), xlabel=label)
    return ax
