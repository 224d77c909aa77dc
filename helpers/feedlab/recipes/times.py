"""Rows that are parts of recordings: what their times are called, and how they are written."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from .sources import Part, Unreadable, name_of

TIMES = ("start", "end")
UNIT = "(time)?(in)?(s|secs?|seconds|ms)?"
HEADING = re.compile(f"(?:t|time)?(start|begin|onset|end|stop|offset|duration){UNIT}")
ROLES = {"begin": "start", "onset": "start", "stop": "end"}
CLOCK = re.compile(r"(\d+:){0,2}(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.I)
NO_TIME = ("None", "<NA>", "nan", "")


def time_columns(headings: Iterable[Any]) -> dict[str, Any]:
    """The headings for "start", and for "end" or else "duration". Empty if rows are whole files."""
    found: dict[str, Any] = {}
    for heading in sorted(headings, key=lambda heading: heading not in TIMES):
        if match := HEADING.fullmatch(re.sub(r"[\W_]", "", str(heading).lower())):
            found.setdefault(ROLES.get(match[1], match[1]), heading)
    if "offset" in found:  # NeMo's parts start at an offset, and sound events end at one
        found.setdefault("end" if "start" in found else "start", found.pop("offset"))
    if "end" in found or "start" not in found:
        found.pop("duration", None)
    # Alone, a column such as start_time is more likely the time of day.
    return found if len(found) > 1 or set(found.values()) & set(TIMES) else {}


def seconds_in(cell: Any) -> float | None:
    """61.5, 61,5 and 1:01.5 are the same time. An empty cell gives None."""
    if (text := str(cell.item() if hasattr(cell, "item") else cell).strip()) in NO_TIME:
        return None
    if not CLOCK.fullmatch(text := text.replace(",", ".")):
        raise ValueError(f"{cell!r} is no number of seconds")
    return sum(float(part) * 60**place for place, part in enumerate(text.split(":")[::-1]))


def times_in(row: Mapping[Any, Any], columns: Mapping[str, Any]) -> tuple[Any, Any]:
    """A row's start and end in seconds, from the `time_columns` of its table."""
    start, end, duration = (seconds_in(row.get(columns.get(role))) for role in (*TIMES, "duration"))
    return start, end if duration is None else (start or 0) + duration


def part_of(source: Any, start: Any, end: Any) -> Any:
    """That part of a recording, or the source itself if both times are missing."""
    if start is None and end is None:
        return source
    try:
        start, end = seconds_in(start), seconds_in(end)
    except ValueError as fault:
        raise Unreadable(name_of(source), f"For its start or end, {fault} from 0 up.") from None
    return source if start is None and end is None else Part(source, start or 0, end)


def check_time_columns(headings: Iterable[Any]) -> None:
    """Under another heading a part's times would be ignored, and the whole recording used."""
    if others := [name for name in time_columns(headings).values() if name not in TIMES]:
        raise ValueError(
            f"The table has the columns {others}. If rows are parts of recordings, give their "
            'times as "start" and "end", in seconds. If clips are already cut, remove the columns.'
        )
