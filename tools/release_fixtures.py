"""Save what the tests need from a release, so that they run without git's history."""

import argparse
import ast
import hashlib
import json
import lzma
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import nbformat

from editions import ROOT

FIXTURES = ROOT / "tests" / "support" / "releases"
GRADED_LESSON = "01_datasets"
SEEDS = ["Ada", " ada  LOVELACE", "Chloé", "丁", "s1234567", *map(str, range(60))]
DRAW = """import json, sys, feedlab
print(json.dumps({seed: feedlab.challenge(seed, ".").source for seed in sys.argv[1:]}))"""


def load(commit: str) -> dict[str, Any]:
    return json.loads(lzma.decompress((FIXTURES / f"{commit}.json.xz").read_bytes()))


def fingerprint(source: str) -> str:
    return hashlib.sha256(source.encode()).hexdigest()[:16]


def signatures(release: Path) -> dict[str, dict[str, Any]]:
    """The arguments of each function that the release's manual shows, by its file and name."""
    manual = (release / "docs/feedlab.md").read_text("utf-8")
    return {
        f"{file.relative_to(release).as_posix()}:{node.name}": {
            "positional": [argument.arg for argument in node.args.args],
            "defaults": len(node.args.defaults),
            "keywords": [argument.arg for argument in node.args.kwonlyargs],
        }
        for file in release.glob("helpers/**/*.py")
        for node in ast.parse(file.read_text("utf-8")).body
        if isinstance(node, ast.FunctionDef) and f"`{node.name}(" in manual
    }


def solutions(release: Path) -> dict[str, list[tuple[str, str]]]:
    """The id and the code of each code cell, by the lesson's name."""
    return {
        file.stem: [(c.id, c.source) for c in nbformat.read(file, 4).cells if c.cell_type == "code"]
        for file in release.glob("notebooks/solutions/*.ipynb")
    }


def exported_course(release: Path) -> dict[str, str]:
    """The settings that the release exports for nbgrader, and one assignment."""
    _run(release, "tools/assignments.py", "exported")
    return _texts(release / "exported", "*.py", f"source/{GRADED_LESSON}/*")


def challenges(release: Path) -> dict[str, str]:
    """A fingerprint of the pipeline that each seed draws."""
    if not (release / "helpers/feedlab/exercises/challenges").exists():
        return {}
    drawn = json.loads(_run(release, "-c", DRAW, *SEEDS))
    return {seed: fingerprint(source) for seed, source in drawn.items()}


def save(commit: str) -> Path:
    with tempfile.TemporaryDirectory() as folder:
        archive, release = Path(folder, "release.zip"), Path(folder, "release")
        subprocess.run(["git", "archive", "-o", archive, commit], cwd=ROOT, check=True)
        shutil.unpack_archive(archive, release)
        manual = (release / "docs/feedlab.md").read_text("utf-8")
        kept = {
            "documented": re.findall(r"^\| `(\w+)\(", manual, re.M),
            "signatures": signatures(release),
            "solutions": solutions(release),
            "claims": _texts(release / "tests", "claims.py", "support/claims/lesson*.py"),
            "course": exported_course(release),
            "challenges": challenges(release),
        }
    file = FIXTURES / f"{commit}.json.xz"
    file.write_bytes(lzma.compress(json.dumps(kept, indent=1, sort_keys=True).encode()))
    return file


def _texts(folder: Path, *patterns: str) -> dict[str, str]:
    files = [file for pattern in patterns for file in folder.glob(pattern)]
    return {file.relative_to(folder).as_posix(): file.read_text("utf-8") for file in files}


def _run(release: Path, *arguments: str) -> bytes:
    """Python, with the release's own feedlab."""
    environment = {**os.environ, "PYTHONPATH": str(release / "helpers")}
    return subprocess.check_output([sys.executable, *arguments], cwd=release, env=environment)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit", help="the release's short hash, which names the file")
    print(f"Wrote {save(parser.parse_args().commit)}. List it in tests/course/test_released.py.")


if __name__ == "__main__":
    main()
