"""Rows that are parts of long recordings, from a start to an end in seconds."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache

from feedlab.loading.entries import Entry, Segment
from feedlab.loading.notes import advice
from feedlab.recipes.audio import OVERSHOOT
from feedlab.recipes.times import time_columns, times_in

_time_columns = cache(time_columns)
SLACK, FITTING_SHARE = 0.1, 0.9  # seconds, and rows: a few files may have been trimmed since


def mark_segments(rows: list[Entry], seconds: Mapping[str, float]) -> None:
    """Move the times from each row's cells to its `segment`. `seconds` has each clip's length."""
    timed = [row for row in rows if row.path in seconds and _time_columns(tuple(row.extras))]
    for row in timed:
        with _explaining(row) as columns:
            row.segment = _segment(row, columns)
    are_cut = _are_already_cut(timed, seconds)
    for row in timed:
        with _explaining(row) as columns:
            cells = {
                name: row.extras.pop(name) for role, name in columns.items() if role != "duration"
            }
            if are_cut:
                row.segment = None
                row.extras |= {f"source_{name}": cell for name, cell in cells.items()}
            else:
                _check_within(row, seconds[row.path])


def _are_already_cut(rows: list[Entry], seconds: Mapping[str, float]) -> bool:
    """In UrbanSound8K each file is as long as its row says, and the times are in its source."""
    spans = [(*row.segment, seconds[row.path]) for row in rows if row.segment]
    fitting = [
        start for start, end, length in spans if end and abs(end - (start or 0) - length) < SLACK
    ]
    is_late = any(start and start > OVERSHOOT for start in fitting)
    return is_late and len(fitting) >= FITTING_SHARE * len(rows)


def _check_within(row: Entry, length: float) -> None:
    start, end = row.segment or (None, None)
    if (start or 0) >= length:
        raise ValueError(f"it starts at {start:g}, and {row.path} lasts only {length:g} seconds")
    if (end or 0) > length + OVERSHOOT:
        raise ValueError(f"it ends at {end:g}, and {row.path} lasts only {length:g} seconds")


@contextmanager
def _explaining(row: Entry) -> Iterator[dict[str, str]]:
    """Gives the row's columns of times, and adds its line and the remedies to any fault."""
    columns = _time_columns(tuple(row.extras))
    try:
        yield columns
    except ValueError as fault:
        raise ValueError(_explained(f"{row.where}: {fault}.", columns)) from None


def _segment(row: Entry, columns: dict[str, str]) -> Segment:
    start, end = times_in(row.extras, columns)
    if end is not None and end <= (start or 0):
        raise ValueError(f"it ends at {end:g}, which is not after its start at {start or 0:g}")
    return Segment(start, end)


def _explained(fault: str, columns: dict[str, str]) -> str:
    names = list(columns.values())
    divided = f"rows.assign(**{{name: rows[name].astype(float) / 1000 for name in {names}}})"
    renamed = f"rows.rename(columns={ {name: f'source_{name}' for name in names} })"
    return advice(
        f"{fault} The columns {names} give a part of the recording, in seconds such as 61.5. "
        "Correct the row, or leave a cell blank for the recording's beginning or end.",
        (
            "If they are in milliseconds (for samples, divide by the sampling rate)",
            f"edit_table=lambda rows: {divided}",
        ),
        ("If each row is a whole file", f"edit_table=lambda rows: {renamed}"),
    )
