"""What ranks printed and why they ended, at a size that memory and a page can hold."""

import io
import signal
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from feedlab.kernel.rank_entry import FAILED

KEPT_BYTES = 1_000_000  # of each rank: room for a result that a program prints and then parses
SHOWN_BYTES = 5_000  # of each rank: about a screen
CUT = "[Some output is left out here.]"


@dataclass(frozen=True, repr=False)
class Launch:
    """The commands that do the same, each in a terminal of its own, and what each rank printed."""

    commands: list[str]
    outputs: list[str]

    def __repr__(self) -> str:
        commands = "\n".join(f"$ {command}" for command in self.commands)
        return "\n\n".join([commands, *_by_rank(self.outputs)])


def printed(logs: Path, stream: str, ranks: int) -> list[str]:
    """Each rank's `out` or `err`."""
    return [_ends((logs / f"{rank}.{stream}").open("rb"), KEPT_BYTES) for rank in range(ranks)]


def describe_failure(logs: Path, codes: list[int | None]) -> str:
    # The first to fail is the cause, and the others fail because it is gone. A rank that
    # ended without leaving a note was killed or crashed, which the others cannot have caused.
    noted = [int(rank) for rank in (logs / FAILED).read_text().split()]
    silent = [rank for rank, code in enumerate(codes) if code and rank not in noted]
    first = (silent or noted)[0]
    error = _shown(printed(logs, "err", len(codes))[first])
    message = f"Rank {first} failed{_how(codes[first])}\n{error}"
    return with_output(message, printed(logs, "out", len(codes)))


def with_output(message: str, *streams: list[str]) -> str:
    paragraphs = [paragraph for texts in streams for paragraph in _by_rank(texts)]
    heading = ["Until then, the ranks had printed:"] if paragraphs else []
    return "\n\n".join([message.strip(), *heading, *paragraphs])


def _by_rank(texts: list[str]) -> list[str]:
    """A paragraph for each rank that printed something, with its number before every line."""
    return [
        "\n".join(f"rank {rank} | {line}" for line in _shown(text).split("\n"))
        for rank, text in enumerate(texts)
        if text.strip()
    ]


def _shown(text: str) -> str:
    # A progress bar redraws itself after a carriage return: only its last state is worth a line.
    lines = [line.rstrip("\r").rpartition("\r")[2] for line in text.rstrip("\n").split("\n")]
    return _ends(io.BytesIO("\n".join(lines).encode()), SHOWN_BYTES)


def _ends(file: BinaryIO, most: int) -> str:
    """A file's text, or its start and its end if it has more than `most` bytes. It is closed."""
    with file:
        kept = file.read(most)
        if file.read(1):
            file.seek(-most // 2, io.SEEK_END)
            kept = kept[: most // 2] + f"\n{CUT}\n".encode() + file.read(most // 2)
    return kept.decode(errors="replace").replace("\r\n", "\n")


def _how(code: int | None) -> str:
    """None is a rank that has reported its error, and is still shutting down."""
    if code is None or code > 0:
        return f" with exit code {code}." if code else "."
    hint = " The system does that when memory runs out." if -code == signal.SIGKILL else ""
    return f": it was ended by signal {-code} ({signal.strsignal(-code)}).{hint}"
