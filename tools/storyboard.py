"""From an executed lesson to slides: one thing to look at on each, and the prose as its notes."""

import html
import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from string import ascii_uppercase

from nbconvert.filters import markdown2html_mistune as markdown
from nbformat import NotebookNode
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

from editions import COMING_BACK
from feedlab import quiz
from feedlab.widgets.markup import as_typed, inline

MOST_LINES = 18  # of code or output on a slide, at a size that the back row can read
MOST_WIDE = 105  # characters, after which a line of output wraps
MOST_ROWS = 8  # of a table
BLOCK = re.compile(r"```.*?```|<details>.*?</details>|\S.*?(?=\n\n|\Z)", re.S)
FOR_THE_READER = ("**Next:**", "**Read more:**", COMING_BACK)
LIMITS = "**When this does not hold.**"


@dataclass
class Slide:
    kind: str
    title: str
    body: str
    notes: str = ""


def storyboard(notebook: NotebookNode) -> list[Slide]:
    board = Storyboard()
    setup = next(cell for cell in notebook.cells if cell.cell_type == "code")
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            for block in BLOCK.findall(cell.source):
                board.prose(block.strip())
        elif cell is not setup:
            board.code(cell)
    board.end_section()
    return board.slides


class Storyboard:
    """Prose explains the slide before it, or leads up to the next, so it is in both notes."""

    def __init__(self) -> None:
        self.slides: list[Slide] = []
        self.title, self.said, self.shown = "", "", True
        self.section = ""  # the title to go back to after an exercise
        self.lead_in = ""  # the block before this one, if it was a paragraph
        self.answer: Slide | None = None

    def show(self, kind: str, body: str) -> None:
        self.slides.append(Slide(kind, self.title, body, self.said))
        self.said, self.shown = "", True

    def reveal_answer(self) -> None:
        if self.answer:
            self.slides.append(self.answer)
            self.answer = None

    def end_section(self) -> None:
        self.reveal_answer()
        if not self.shown:  # it is all prose, so its first paragraph stands for it
            self.show("text", self.said.partition("</p>")[0] + "</p>")
        self.said = ""

    def prose(self, block: str) -> None:
        if not block or block.startswith(FOR_THE_READER):
            return
        last = self.slides[-1] if self.slides else None
        lead_in, self.lead_in = self.lead_in, ""
        if block.startswith("#"):
            self.end_section()
            self.title, self.shown = block.lstrip("# "), False
            if not block.startswith("###"):
                self.section = self.title
            if block.startswith(("# ", "### Exercise")):
                self.show("title" if block.startswith("# ") else "exercise", "")
        elif last and last.kind == "exercise" and not block.startswith("<details>"):
            last.body += markdown(block)
        elif block.startswith("```"):
            introduced = lead_in.endswith(":")  # other diagrams speak for themselves
            self.show("diagram", markdown(f"{lead_in}\n\n{block}" if introduced else block))
        elif block.startswith("|"):
            head, rule, *rows = block.splitlines()
            for start in range(0, len(rows), MOST_ROWS):
                table = "\n".join([head, rule, *rows[start:][:MOST_ROWS]])
                self.show("text", markdown(lead_in) + markdown(table))
        elif last and last.kind == "title" and block.startswith("- "):
            last.body += markdown(lead_in) + markdown(block)
        elif block.startswith(("- ", "1. ")):
            self.show("text", markdown(lead_in) + markdown(block))
        elif block.startswith(LIMITS) and block != LIMITS:  # alone, it leads in to a list
            self.show("text", markdown(block))
        else:
            self.lead_in = "" if block.startswith("<details>") else block
            spoken = markdown(re.sub(r"</?(details|summary)>", " ", block))
            self.said += spoken
            if last and self.shown:
                last.notes += spoken

    def code(self, cell: NotebookNode) -> None:
        self.lead_in = ""
        if found := re.fullmatch(r'quiz\("(.+)"\)', cell.source):
            return self.ask(found[1])
        if cell.source.startswith("feedlab.diagram("):  # its code teaches nothing
            return self.show(*next(shown(cell.outputs[0])))
        if "answer" in cell.metadata:
            self.said = ""  # the hints
        source = re.sub(r'\A%%writefile "\{lab.scratch\}/(.+)"', r"# \1", cell.source)
        for page in pages(source):
            self.show("code", highlight(page, PythonLexer(), HtmlFormatter()))
        if results := [] if cell.source.startswith("%%") else cell.outputs:
            code = self.slides[-1]
            for number, (kind, body) in enumerate(s for one in results for s in shown(one)):
                fits = code.body.count("\n") + body.count("\n") < MOST_LINES
                if number == 0 and kind == "output" and fits:
                    code.body += body
                else:
                    self.show(kind, body)
            self.reveal_answer()
        if "answer" in cell.metadata:
            self.title = self.section

    def ask(self, quiz_id: str) -> None:
        self.reveal_answer()
        asked = quiz(quiz_id)
        question, choices, verdicts = f"<p><b>{inline(asked.question)}</b></p>", "", ""
        for letter, option in zip(ascii_uppercase, asked.options, strict=False):
            choice = f"{letter}. {inline(option.text)}"
            choices += f"<p>{choice}</p>"
            verdict = f"✓ <b>{choice}</b>" if option.right else f"✗ {choice}"
            verdicts += f"<p>{verdict}<br><small>{inline(option.why)}</small></p>"
        self.show("quiz", question + choices)
        self.answer = Slide("answer", self.title, question + verdicts)


def pages(code: str) -> Iterator[str]:
    """Cut long code before a definition, or else where it is least indented."""
    lines = code.splitlines()
    while len(lines) > MOST_LINES:

        def suitability(at: int) -> tuple[bool, int, int]:
            return not lines[at - 1], len(lines[at].lstrip()) - len(lines[at]), at

        at = max((n for n in range(MOST_LINES // 3, MOST_LINES + 1) if lines[n]), key=suitability)
        yield "\n".join(lines[:at])
        del lines[:at]
    yield "\n".join(lines)


def shown(output: NotebookNode) -> Iterator[tuple[str, str]]:
    """The kind and the body of each slide for one output."""
    data = output.get("data", {})
    if "image/png" in data:
        text, has_caption = data.get("text/plain", ""), "text/html" in data
        source = f"data:image/png;base64,{data['image/png']}"
        plain = f'<img src="{source}" alt="{html.escape(text)}">'
        yield "figure", data["text/html"] if has_caption else plain
        return
    text = output.get("text") or data.get("text/plain", "")
    wrapper = textwrap.TextWrapper(MOST_WIDE, break_on_hyphens=False)
    lines = [part for line in text.rstrip().splitlines() for part in wrapper.wrap(line) or [""]]
    for start in range(0, len(lines), MOST_LINES):
        page = as_typed("\n".join(lines[start:][:MOST_LINES]))
        yield "output", f'<pre class="output">{page}\n</pre>'
