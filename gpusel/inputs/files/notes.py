"""The notes that people write below a table, such as its source."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from statistics import median_low

from gpusel.inputs.files.header import NOTE_LABEL, FileRecord, Header, is_prose
from gpusel.inputs.frames.notation import is_number

_MARKER = re.compile(r"[*†©]|# |```")
# Among names such as "Mazda RX4 Wag", a cell needs so many words to be taken for a sentence.
_FEWEST_WORDS = 4


class NoteFinder:
    """Tells notes from rows. Only lines that have no row of the table below them can be notes."""

    def __init__(self, header: Header, body: Sequence[FileRecord]) -> None:
        """Learn what the table's rows look like, from its header and its first rows, `body`."""
        self._width = len(header.names)
        # Whether the table has only one named column, so that every row is one cell, like a note.
        self._is_single = sum(map(bool, header.names)) == 1
        first_named = next(j for j, name in enumerate(header.names) if name)
        self._usual_words = [_usual_words(body, column) for column in range(first_named + 1)]
        """For each column in which a note may start, how many words its cells have; 0 if none."""

    def without_notes(
        self, records: Iterable[FileRecord], report: Callable[[list[FileRecord]], None]
    ) -> Iterator[FileRecord]:
        """The records up to any notes at their end, which go to `report`."""
        held_back: list[FileRecord] = []
        for record in records:
            if held_back and self.may_continue(record.cells):
                held_back.append(record)
                continue
            yield from held_back  # a row follows, so they were no notes
            held_back = []
            if self._may_start(record.cells):
                held_back.append(record)
            else:
                yield record
        if held_back:
            report([record for record in held_back if "".join(record.cells).strip()])

    def may_continue(self, cells: Sequence[str]) -> bool:
        """Whether a line may be a note, or blank, given that the line above it is a note."""
        filled = [cell.strip() for cell in cells if cell.strip()]
        if not filled or self._may_start(cells):
            return True
        if self._is_single:
            return False
        return self._is_no_row(cells, filled) and is_prose(filled[0])

    def _may_start(self, cells: Sequence[str]) -> bool:
        """Whether a line with these cells may be the first of the notes below the table.

        It may if it starts with a label such as "Source:", or if it is prose without a row's shape.
        In either case it must differ from what its column usually holds, since a row that has only
        a name is no note.
        """
        first_cells = cells[: len(self._usual_words)]
        column = next((j for j, cell in enumerate(first_cells) if cell.strip()), None)
        if column is None:
            return False
        text = cells[column].strip()
        is_ragged = len(cells) != self._width
        if not is_ragged and cells[-1].strip() and ":" not in text:  # as in nearly every row
            return False

        filled = [cell.strip() for cell in cells if cell.strip()]
        usual_words = self._usual_words[column]
        if NOTE_LABEL.match(text):
            stands_alone = len(filled) == 1 and not self._is_single
            return is_ragged or stands_alone or usual_words == 0
        if self._is_single or not self._is_no_row(cells, filled) or not is_prose(text):
            return False
        # A sentence has several words, and at least twice as many as the column's cells.
        is_sentence = len(text.split()) >= max(_FEWEST_WORDS, 2 * usual_words)
        lacks_separators = len(cells) == 1
        # No usual words means a column of numbers. _MARKER finds a sign such as * or © in front.
        return usual_words == 0 or is_sentence or lacks_separators or bool(_MARKER.match(text))

    def _is_no_row(self, cells: Sequence[str], filled: Sequence[str]) -> bool:
        """Whether a line has one cell, or else neither the table's width nor any number.

        `filled` has those of the line's `cells` that are not blank.
        """
        if len(filled) == 1:
            return True
        return len(cells) != self._width and not any(map(is_number, filled))


def _usual_words(body: Sequence[FileRecord], column: int) -> int:
    """The median number of words in a column's cells, over the first rows, `body`.

    A number or a date has none. A note is told from a name by having many more.
    """
    cells = [row.cells[column] for row in body if column < len(row.cells) and row.filled > 1]
    counts = [len(cell.split()) if is_prose(cell) else 0 for cell in cells if cell]
    return median_low(counts) if counts else 0


def describe_notes(notes: Sequence[FileRecord], name: str) -> str:
    """The warning that says which lines of the file `name` were left out as notes."""
    # The warning quotes only the start of the first note.
    start = " ".join(cell.strip() for cell in notes[0].cells if cell.strip())[:60]
    if len(notes) == 1:
        return f"Line {notes[0].line} of {name} is left out, as a note below the table: {start!r}."
    return (
        f"Lines {notes[0].line} to {notes[-1].line} of {name} are left out, as notes below the "
        f"table. They start with {start!r}."
    )
