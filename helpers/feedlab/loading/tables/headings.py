"""What a table's columns are commonly called, and which row holds the headings."""

import re
from collections.abc import Callable, Iterable

from feedlab.loading.names import MEDIA
from feedlab.loading.options import Options

# In order of preference, and compared without case, spaces or punctuation.
FILE_HEADINGS = (
    "filename", "file", "filepath", "path", ".+(?:file|filename|path)", "imagename", "image",
    "img", "audio", "fname", "imageid", "id",
)  # fmt: skip
FILE_HEADING = re.compile("|".join(f"({heading}s?)" for heading in FILE_HEADINGS))
LABEL_HEADINGS = ("label", "labels", "labelname", "class", "classname", "category", "target")
SPLIT_HEADINGS = ("split", "set", "subset", "partition", "dataset")
TEXT_HEADINGS = ("text", "sentence", "transcript", "transcription")

Row = tuple[int, list[str]]  # a line's number and its cells


def key(heading: str) -> str:
    """A heading without case, spaces or punctuation."""
    return re.sub(r"[\W_]", "", heading.casefold())


def among(names: Iterable[str], headings: Iterable[str]) -> list[str]:
    """The names that are one of the headings, in the order of the headings."""
    by_key = {key(name): name for name in names}
    return [by_key[heading] for heading in headings if heading in by_key]


def file_rank(heading: str) -> int:
    """Its place in FILE_HEADINGS, counted from 1. Any other heading comes after them."""
    match = FILE_HEADING.fullmatch(key(heading))
    return (match and match.lastindex) or len(FILE_HEADINGS) + 1


def is_file_heading(heading: str) -> bool:
    return bool(FILE_HEADING.fullmatch(key(heading))) and not MEDIA.fullmatch(heading)


def find_headings(
    top: dict[str, list[Row]], is_file: Callable[[str], bool], options: Options
) -> tuple[str, Row]:
    """The separator and the row of headings, from the first rows as each separator cuts them.

    A table with no headings gets an empty row, at line 0.
    """
    told = [key(c) for c in (options.file_column, options.label_column) if isinstance(c, str)]

    def score(row: Row) -> tuple[bool, bool, int]:
        has_files = any(map(is_file_heading, row[1])) or bool(among(row[1], told))
        return has_files, bool(among(row[1], LABEL_HEADINGS)), len(set(row[1]) - {""})

    # Not with spaces, which would turn a title such as "My image list" into headings.
    rows = [(mark, row) for mark in top if mark != " " for row in top[mark]]
    best = max(rows, key=lambda pair: score(pair[1]), default=(",", (0, [])))
    has_files, has_labels, _ = score(best[1])
    if has_files:
        return best
    listing = {mark: [row for row in top[mark] if any(map(is_file, row[1]))] for mark in top}
    mark = max(listing, key=lambda mark: len(listing[mark]))
    if not listing[mark]:
        return best if has_labels else (best[0], (0, []))
    # The headings are unknown ones, above the first file. A missing file's row is not them.
    first_line, first = listing[mark][0]
    place = next(place for place, cell in enumerate(first) if is_file(cell))
    above = [
        (line, cells)
        for line, cells in top[mark]
        if line < first_line
        and len(cells) == len(first)
        and not re.search(r"[\d./#]", cells[place])
    ]
    return mark, max(above, key=score, default=(0, []))
