"""What `load` has to say: the files that it left out, and its doubts."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from feedlab.loading.names import tidy

FILES_SHOWN = 20  # a screenful
EXAMPLES_SHOWN = 4  # enough to recognise a kind of name

Choice = tuple[str, str]  # when it applies, and the arguments of `load` that say so


class LeftOutWarning(UserWarning):
    """Some files were not loaded. `files` gives the reason for each, by its path in the folder."""

    def __init__(self, files: dict[str, str], advice: str = "") -> None:
        super().__init__(files, advice)
        self.files, self.advice = files, advice

    def __str__(self) -> str:
        lines = [f"  {tidy(path)}: {reason}" for path, reason in self.files.items()]
        if (more := len(lines) - FILES_SHOWN) > 0:
            lines[FILES_SHOWN:] = [f"  and {more:,} more, which are in this warning's .files"]
        return "\n".join([f"Left out {len(self.files):,} file(s):", *lines, self.advice]).strip()


@dataclass
class Notes:
    left_out: dict[str, str] = field(default_factory=dict)
    left_out_advice: str = ""
    doubts: list[str] = field(default_factory=list)

    def say(self, cause: str, *choices: Choice) -> None:
        self.doubts.append(advice(cause, *choices))

    def leave_out(self, paths: Iterable[str], reason: str) -> None:
        self.left_out |= dict.fromkeys(paths, reason)

    def warnings(self) -> list[UserWarning]:
        files = dict(sorted(self.left_out.items()))
        first = [LeftOutWarning(files, self.left_out_advice)] if files else []
        return [*first, *map(UserWarning, self.doubts)]


def advice(cause: str, *choices: Choice) -> str:
    """The cause, then each reading with a line that can be pasted into the call as it is."""
    return "\n".join([cause, *(f"{when}, pass:\n    {line}" for when, line in choices)]).strip()


def split_line(root: Path, splits: dict[str, str]) -> str:
    """The argument that takes folders with these names for splits, and the rest for train."""
    parts = f"path.relative_to({str(root)!r}).parts"
    return f"split=lambda path: next(filter(None, map({splits}.get, {parts})), 'train')"


def some(names: Iterable[object]) -> str:
    """The first few, as a list that stays short."""
    names = list(names)
    more = len(names) - EXAMPLES_SHOWN
    return f"{names[:EXAMPLES_SHOWN]}" + (f" and {more:,} more" if more > 0 else "")


def argument(names: list[str]) -> str:
    """One name or several, as an option takes them."""
    return repr(names[0] if len(names) == 1 else names)
