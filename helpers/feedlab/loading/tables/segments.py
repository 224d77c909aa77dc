"""Rows that are parts of long recordings, from a start to an end in seconds."""

from collections.abc import Mapping
from functools import cache

from feedlab.loading.entries import Entry, Segment, as_text
from feedlab.loading.names import NUMBER
from feedlab.loading.notes import advice
from feedlab.loading.tables.headings import among

STARTS = ("start", "starttime", "begin", "onset", "offset")
ENDS = ("end", "endtime", "stop")


def mark_segments(rows: list[Entry], seconds: Mapping[str, float]) -> None:
    """Move the times from each row's cells to its `segment`. `seconds` has each clip's length."""
    for row in rows:
        if row.path in seconds and (columns := _time_columns(tuple(row.extras))):
            try:
                row.segment = _segment(row, columns, seconds[row.path])
            except ValueError as fault:
                raise ValueError(_explained(f"{row.where}: {fault}.", columns)) from None
            for role in columns.keys() - {"duration"}:
                del row.extras[columns[role]]


@cache
def _time_columns(names: tuple[str, ...]) -> dict[str, str]:
    """The columns for `start`, and for `end` or else `duration`. Empty if rows are whole files."""
    ends = (*ENDS, "offset") if among(names, ["onset"]) else ENDS  # sound events end at an offset
    found = {"start": among(names, STARTS), "end": among(names, ends)}
    if found["start"] and not found["end"]:
        found["duration"] = among(names, ["duration"])
    columns = {role: fitting[0] for role, fitting in found.items() if fitting}
    # Alone, a column such as start_time is more likely the time of day.
    return columns if len(columns) > 1 or {"start", "end"} & set(names) else {}


def _segment(row: Entry, columns: dict[str, str], length: float) -> Segment:
    times = {role: _seconds(name, as_text(row.extras[name])) for role, name in columns.items()}
    start, end, duration = times.get("start"), times.get("end"), times.get("duration")
    begins = start or 0
    if duration is not None:
        end = begins + duration
    if end is not None and end <= begins:
        raise ValueError(f"it ends at {end:g}, which is not after its start at {begins:g}")
    if begins >= length:
        raise ValueError(f"it starts at {begins:g}, and {row.path} lasts only {length:g} seconds")
    return Segment(start, end)


def _seconds(column: str, cell: str) -> float | None:
    if not (cell := cell.strip()):
        return None
    if not NUMBER.fullmatch(cell) or cell.startswith("-"):
        raise ValueError(f"{cell!r}, under {column!r}, is no number of seconds")
    return float(cell.replace(",", "."))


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
