"""Generate the learner and solution notebooks from notebooks/source.

Run `python tools/editions.py` after editing a source. With `--check` it only reports drift.
"""

import argparse
import hashlib
import re
import tomllib
from pathlib import Path

import jupytext
import nbformat

from excerpts import with_excerpts

ROOT = Path(__file__).resolve().parents[1]
NOTEBOOKS = ROOT / "notebooks"
SOURCES = sorted((NOTEBOOKS / "source").glob("*.py"))
CHALLENGE = NOTEBOOKS / "source" / "18_challenge.py"  # which has no solved edition
SOLUTION = re.compile(r"^( *)### BEGIN SOLUTION\n(.*?)^ *### END SOLUTION$\n?", re.M | re.S)
CHECK = re.compile(r'^(check\("[\w-]+", \w+)\)$', re.M)
METADATA = {
    "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
    "language_info": {"name": "python"},
}


INSTALL = Path(__file__).with_name("install_cell.py").read_text(encoding="utf-8").rstrip()
COMING_BACK = (
    "*Coming back to this page?* Its results are saved, but the kernel has forgotten them. Select\n"
    "the cell that you had reached, and choose **Run > Run All Above Selected Cell** (in Colab,\n"
    "**Runtime > Run before**)."
)
YOUR_TURN = "# Run some code here to find out, and then answer the question above."
README_BADGE = re.compile(r"(?<=<!-- badge -->).*?(?=<!-- /badge -->)")


def repository() -> str:
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    return settings["tool"]["feedlab"]["repository"]


def check_address(address: str) -> None:
    if address and not re.fullmatch(r"(https://[^/@\s]+|file://)/[\w%./~+-]+(@[\w./-]+)?", address):
        raise ValueError(
            f"The repository {address!r} should look like https://HOST/OWNER/NAME, perhaps with "
            "@BRANCH after it, and with no password in it."
        )


def badge(address: str, path: Path) -> str:
    """A link that opens a notebook in Colab, which can fetch one only from GitHub."""
    found = re.fullmatch(r"https://github\.com/([^/]+/[^/@]+?)(?:\.git)?/?(?:@(.+))?", address)
    if not found:
        return ""
    colab, file = "https://colab.research.google.com", path.relative_to(ROOT).as_posix()
    link = f"{colab}/github/{found[1]}/blob/{found[2] or 'main'}/{file}"
    return f"[![Open in Colab]({colab}/assets/colab-badge.svg)]({link})"


def install_cell(address: str) -> nbformat.NotebookNode:
    source = INSTALL.replace('REPOSITORY = ""', f'REPOSITORY = "{address}"')
    folded = {"cellView": "form", "jupyter": {"source_hidden": True}}
    return nbformat.v4.new_code_cell(source, id="install", metadata=folded)


def target(source: Path, *, solved: bool) -> Path:
    return (NOTEBOOKS / "solutions" if solved else NOTEBOOKS) / f"{source.stem}.ipynb"


def is_review(cell: nbformat.NotebookNode) -> bool:
    """Whether the whole cell is the working for a review question, which learners write."""
    return "review" in cell.metadata.get("tags", ())


def for_learners(code: str) -> str:
    return SOLUTION.sub(
        r"\1# Replace the next line with your code.\n\1raise NotImplementedError\n", code
    )


def with_solutions(code: str) -> str:
    return CHECK.sub(r"\1, strict=True)", SOLUTION.sub(r"\2", code))


def read(source: Path, address: str) -> nbformat.NotebookNode:
    """A lesson with its solution markers still in place."""
    check_address(address)
    text = with_excerpts(source.read_text(encoding="utf-8"))
    notebook = jupytext.reads(text, fmt="py:percent")
    edition = hashlib.sha256(text.encode()).hexdigest()[:12]  # `feedlab init` compares these
    notebook.metadata = nbformat.from_dict({**METADATA, "feedlab": {"edition": edition}})
    notebook.nbformat_minor = 5
    for position, cell in enumerate(notebook.cells):
        cell.id = f"cell-{position}"
        cell.metadata = nbformat.from_dict({k: v for k, v in cell.metadata.items() if k == "tags"})
    notebook.cells[0].source += f"\n\n{COMING_BACK}"
    notebook.cells.insert(1, install_cell(address))
    return notebook


def build(source: Path, *, solved: bool, address: str = "") -> str:
    """One edition of a lesson, as the text of its notebook file."""
    notebook = read(source, address)
    if link := badge(address, target(source, solved=solved)):
        notebook.cells[0].source += f"\n\n{link}"
    for cell in notebook.cells:
        if cell.cell_type != "code":
            continue
        if "check(" in cell.source and not CHECK.search(cell.source):
            raise ValueError(f'{source.name}: write check("id", function) alone on a line.')
        if is_review(cell) and not solved:
            cell.source, cell.metadata.tags = YOUR_TURN, ["review"]  # no claim is about a blank
        cell.source = (with_solutions if solved else for_learners)(cell.source).rstrip()
        if re.search(r"(BEGIN|END) SOLUTION", cell.source, re.I):
            raise ValueError(f"{source.name}: a solution marker has no partner in:\n{cell.source}")
    nbformat.validate(notebook)
    return nbformat.writes(notebook) + "\n"


def editions() -> dict[Path, str]:
    """What every generated file should hold."""
    address, readme = repository(), ROOT / "README.md"
    files = {
        target(source, solved=solved): build(source, solved=solved, address=address)
        for source in SOURCES
        for solved in (False, True)
        if not (solved and source == CHALLENGE)
    }
    link = badge(address, target(SOURCES[0], solved=False))
    return {**files, readme: README_BADGE.sub(link, readme.read_text(encoding="utf-8"))}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="write nothing; fail on drift")
    only_check = parser.parse_args().check
    try:
        wanted = editions()
    except ValueError as error:
        parser.exit(1, f"{error}\n")
    stale = {
        path: text
        for path, text in wanted.items()
        if not path.exists() or path.read_text(encoding="utf-8") != text
    }
    for path, text in stale.items():
        print("out of date:" if only_check else "wrote", path.relative_to(ROOT))
        if not only_check:
            path.write_text(text, encoding="utf-8", newline="\n")
    return 1 if stale and only_check else 0


if __name__ == "__main__":
    raise SystemExit(main())
