"""The `feedlab` command."""

import argparse
import io
import json
import os
import subprocess
import sys
from pathlib import Path

from feedlab.base.paths import course_dir


def main(argv: list[str] | None = None) -> int:
    words = sys.argv[1:] if argv is None else argv
    cut = words.index("--") if "--" in words else len(words)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a path may not fit the console's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    parser = _parser()
    options = parser.parse_args(words[:cut])
    jupyter_args = words[cut + 1 :]
    if jupyter_args and options.command != "start":
        parser.error("only `feedlab start` takes JupyterLab's arguments after --")
    if options.command == "doctor":
        from feedlab.cli.doctor import examine  # it imports PyTorch, which takes seconds

        return examine()
    folder = options.dir.expanduser()
    try:
        first_lesson = copy_lessons(folder, solutions=options.solutions)
    except OSError as error:
        parser.exit(1, f"feedlab: cannot copy the lessons to {folder}: {error}. {_REMEDY}\n")
    return open_jupyterlab(first_lesson, jupyter_args) if options.command == "start" else 0


_REMEDY = "Name a folder that you can write to."


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("feedlab", description="The Feed the GPU workbook.")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, purpose, epilog in [
        ("init", "copy the lessons to a folder, never overwriting a file", None),
        ("start", "copy the lessons and open JupyterLab", "Arguments after -- go to JupyterLab."),
    ]:
        command = commands.add_parser(name, help=purpose, description=purpose, epilog=epilog)
        command.add_argument(
            "dir", nargs="?", type=Path, default=Path("workbook"), help="default: workbook"
        )
        command.add_argument("--solutions", action="store_true", help="copy the solutions too")
    purpose = "check this machine, and fetch the checkpoints so that the course works offline"
    commands.add_parser("doctor", help=purpose, description=purpose)
    return parser


def copy_lessons(folder: Path, *, solutions: bool) -> Path:
    """Copy the lessons that `folder` lacks, and return the path of the first lesson there."""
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
    return folder / lessons[0].name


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


def open_jupyterlab(lesson: Path, jupyter_args: list[str]) -> int:
    command = [sys.executable, "-m", "jupyterlab", f"--LabApp.default_url=/lab/tree/{lesson.name}"]
    if hasattr(os, "geteuid") and os.geteuid() == 0 and "--allow-root" not in jupyter_args:
        command.append("--allow-root")  # containers often have no other user
    command += jupyter_args
    # The environment need not be activated, but terminals and kernels should still find it.
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    os.chdir(lesson.parent)
    if os.name == "nt":  # exec on Windows would return to the prompt with the server still running
        return subprocess.call(command)
    os.execv(sys.executable, command)
