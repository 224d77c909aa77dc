"""Give the reader copies of the lessons, and never overwrite one."""

import json
from pathlib import Path

from feedlab.base.paths import course_dir


def copy_lessons(folder: Path, *, solutions: bool) -> None:
    """Copy the lessons that `folder` lacks, and name those that have a newer version."""
    notebooks = course_dir() / "notebooks"
    lessons = sorted(notebooks.glob("*.ipynb"))
    if solutions:
        lessons += sorted(notebooks.glob("solutions/*.ipynb"))
    copied = sum(_copy_if_absent(path, folder / path.relative_to(notebooks)) for path in lessons)
    kept = f" Kept the {len(lessons) - copied} already there." if copied < len(lessons) else ""
    print(f"Copied {copied} notebooks to {folder.resolve()}.{kept}", flush=True)
    names = [path.relative_to(notebooks) for path in lessons]
    if newer := [n for n in names if _edition(folder / n) not in (None, _edition(notebooks / n))]:
        print("These have a newer version. To get one, rename your copy and run this again:")
        print("\n".join(f"  {name}" for name in newer), flush=True)


def _edition(notebook: Path) -> str | None:
    """The stamp of the source that a notebook came from, which editing it leaves alone."""
    try:
        return json.loads(notebook.read_bytes())["metadata"].get("feedlab", {}).get("edition", "")
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return None


def _copy_if_absent(source: Path, target: Path) -> bool:
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        copy = target.open("xb")
    except FileExistsError:
        return False
    try:
        with copy:
            copy.write(source.read_bytes())
    except BaseException:
        target.unlink()  # half a notebook would be kept for ever as the learner's own
        raise
    return True
