"""The `feedlab` command."""

import argparse
import io
import sys
from pathlib import Path

from feedlab.cli.copying import copy_lessons, copy_recipes
from feedlab.cli.diagnosing import diagnose_target
from feedlab.cli.starting import open_jupyterlab
from feedlab.kernel.progress import progress

WORKBOOK = Path("workbook")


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
    if options.command == "diagnose":
        return diagnose_target(options)
    if options.command == "progress":
        try:  # JupyterLab's terminal starts inside the workbook
            print(progress(options.dir or (WORKBOOK if WORKBOOK.is_dir() else ".")))
        except OSError as error:
            parser.exit(1, f"feedlab: {error}\n")
        return 0
    folder, what = (
        options.dir.expanduser(),
        "recipes" if options.command == "recipes" else "lessons",
    )
    try:
        if what == "recipes":
            copy_recipes(folder)
        else:
            copy_lessons(folder, solutions=options.solutions)
    except OSError as error:
        remedy = "Name a folder that you can write to."
        parser.exit(1, f"feedlab: cannot copy the {what} to {folder}: {error}. {remedy}\n")
    return open_jupyterlab(folder, jupyter_args) if options.command == "start" else 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("feedlab", description="The Feed the GPU workbook.")
    commands = parser.add_subparsers(dest="command", required=True)

    def add(name: str, purpose: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=purpose, description=purpose)

    init = add("init", "copy the lessons to a folder, never overwriting a file")
    start = add("start", "copy the lessons, and open JupyterLab where you stopped")
    start.epilog = "Arguments after -- go to JupyterLab."
    for command in (init, start):
        command.add_argument(
            "dir", nargs="?", type=Path, default=WORKBOOK, help="default: workbook"
        )
        command.add_argument("--solutions", action="store_true", help="copy the solutions too")
    add("progress", "list the exercises passed in each lesson, and what comes next").add_argument(
        "dir", nargs="?", type=Path, help="default: workbook, or else the current folder"
    )
    add(
        "recipes", "copy the recipes and two training scripts, never overwriting a file"
    ).add_argument("dir", type=Path, metavar="FOLDER", help="your project's folder")
    add("doctor", "check this machine, and fetch the checkpoints so that the course works offline")
    examine = add("diagnose", "look for faults in a loader, and for its slowest stage")
    examine.epilog = "It exits with 1 if it finds a fault, and with 2 if it cannot run."
    examine.add_argument(
        "target", metavar="module:function", help="it returns a loader, or a loader and a step"
    )
    examine.add_argument("--training", action="store_true", help="the loader is for training")
    examine.add_argument(
        "--validation", metavar="module:function", help="it returns a second loader"
    )
    examine.add_argument("--seconds", type=float, default=20, help="the budget; default: 20")
    examine.add_argument("--sampling-rate", type=int, metavar="HZ", help="the model's rate")
    return parser
