"""Give the reader copies of the lessons and the recipes, and never overwrite one."""

import json
import os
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


def copy_recipes(folder: str | os.PathLike[str]) -> Path:
    """Write the package `recipes` and the two training scripts to a folder, and return it.

    Files that are there already are kept. The copy needs nothing from `feedlab`.
    """
    folder, package = Path(folder).expanduser(), Path(__file__).parents[1] / "recipes"
    modules = {folder / "recipes" / f.name: f for f in sorted(package.glob("*.py*")) if f.is_file()}
    scripts = {folder / f.name: f for f in sorted((course_dir() / "scripts").glob("*.py"))}
    files = modules | scripts
    differing = [
        t for t, source in files.items() if t.exists() and t.read_bytes() != source.read_bytes()
    ]
    if (folder / "recipes").exists() and not all(t.exists() for t in modules):
        others = set((folder / "recipes").glob("*.py")) - set(modules)
        if others or set(differing) & set(modules):  # two versions would not fit together
            raise FileExistsError(f"{folder / 'recipes'} holds other code, and was left as it is")
    copied = sum(_copy_if_absent(source, target) for target, source in files.items())
    kept = f" Kept the {len(files) - copied} already there." if copied < len(files) else ""
    print(f"Copied {copied} files to {folder.resolve()}.{kept}", flush=True)
    if differing:
        print("These differ from the course's. To compare them, copy to a new folder:")
        print("\n".join(f"  {file.relative_to(folder)}" for file in differing), flush=True)
    return folder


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
        target.unlink()  # half a file would be kept for ever as the learner's own
        raise
    return True
