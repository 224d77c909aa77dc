"""What ranks printed, cut to a size that memory and a notebook's page can hold."""

import os
from collections.abc import Sequence
from pathlib import Path

KEPT_BYTES = 1_000_000  # of each rank: room for a result that a program prints and then parses
SHOWN_LINES = 40  # of each rank: about a screen
SHOWN_WIDTH = 500  # characters of a line


def read_log(log: Path) -> str:
    """The text of a log. Of a very long one, its start and its end, and how much lay between."""
    with log.open("rb") as file:
        surplus = file.seek(0, os.SEEK_END) - KEPT_BYTES
        file.seek(0)
        if surplus <= 0:
            kept = file.read(KEPT_BYTES)
        else:
            start = file.read(KEPT_BYTES // 2)
            file.seek(surplus, os.SEEK_CUR)
            kept = start + f"\n[{surplus:,} bytes cut]\n".encode() + file.read(KEPT_BYTES // 2)
    return kept.decode(errors="replace").replace("\r\n", "\n")


def by_rank(texts: Sequence[str]) -> list[str]:
    """A paragraph for each rank that printed something, with its number before every line."""
    return [
        "\n".join(f"rank {rank} | {line}" for line in shortened(text))
        for rank, text in enumerate(texts)
        if text.strip()
    ]


def shortened(text: str) -> list[str]:
    """The first and last lines, and a note of what is left out."""
    # A progress bar redraws itself after a carriage return: only its last state is worth a line.
    lines = [line.rstrip("\r").rpartition("\r")[2] for line in text.rstrip("\n").split("\n")]
    half = SHOWN_LINES // 2
    if len(lines) > SHOWN_LINES + 1:
        between = lines[half:-half]
        cuts = [line for line in between if line.endswith(" bytes cut]")][:1]
        lines[half:-half] = [" ".join([f"[{len(between):,} lines not shown]", *cuts])]
    return [
        f"{line[:SHOWN_WIDTH]} [{len(line) - SHOWN_WIDTH:,} characters not shown]"
        if len(line) > SHOWN_WIDTH
        else line
        for line in lines
    ]
