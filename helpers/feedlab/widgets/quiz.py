"""A question to answer before running a cell. Every option has its explanation."""

import random
import tomllib
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from string import ascii_uppercase
from typing import Any

import ipywidgets

from feedlab.widgets.frame import frame
from feedlab.widgets.markup import BLUE, GREEN, ORANGE, card, inline, paragraph
from feedlab.widgets.saving import leave_for_the_server, live_view


@dataclass(frozen=True)
class Option:
    text: str
    why: str
    right: bool = False

    def feedback(self) -> str:
        """What a reader who chose this option is told, as HTML."""
        return card("Yes.", self.why, GREEN) if self.right else card("No.", self.why, ORANGE)


class Quiz:
    """A button for each option. With no kernel, the explanations are folded under the options."""

    def __init__(self, question: str, options: list[Option], task: str = "Predict.") -> None:
        self.question, self.options, self.task = question, options, task
        self.chosen: Option | None = None
        self.feedback = ipywidgets.HTML()
        self.buttons = [
            ipywidgets.Button(description=letter, layout={"width": "3em", "flex": "none"})
            for letter in ascii_uppercase[: len(options)]
        ]
        rows = []
        for button, option in zip(self.buttons, options, strict=True):
            button.on_click(partial(self._choose, option))
            text = ipywidgets.HTML(paragraph(inline(option.text)))
            row = ipywidgets.HBox([button, text], layout={"align_items": "center"})
            rows.append(row.add_class("feedlab-option"))
        self.widget = frame([ipywidgets.HTML(self._heading()), *rows, self.feedback])

    def _heading(self) -> str:
        return card(self.task, self.question, BLUE)

    def _choose(self, option: Option, pressed: ipywidgets.Button) -> None:
        for button in self.buttons:
            button.button_style = "primary" if button is pressed else ""
        self.chosen, self.feedback.value = option, option.feedback()
        leave_for_the_server(self.widget.model_id, self._static())

    def _folded(self, option: Option) -> str:
        state, mark = (" open", " <b>(your answer)</b>") if option is self.chosen else ("", "")
        summary = f"<summary>{inline(option.text)}{mark}</summary>"
        return f"<details{state}>{summary}{option.feedback()}</details>"

    def _static(self) -> dict[str, Any]:
        page = self._heading() + "".join(map(self._folded, self.options))
        return {"text/plain": repr(self), "text/html": page}

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        return {**self._static(), **live_view(self.widget.model_id)}

    def __repr__(self) -> str:
        lettered = zip(ascii_uppercase, self.options, strict=False)
        return "\n".join(
            [self.question, *(f"  {mark}. {option.text}" for mark, option in lettered)]
        )


def quiz(quiz_id: str) -> Quiz:
    """One of the workbook's quizzes. They live apart so that a cell does not show its answer."""
    if quiz_id not in all_quizzes():
        raise ValueError(f"There is no quiz {quiz_id!r}. The quizzes are {list(all_quizzes())}.")
    entry = all_quizzes()[quiz_id]
    options = [Option(**option) for option in entry["options"]]
    random.Random(quiz_id).shuffle(options)  # authors tend to put the right answer last
    return Quiz(entry["question"], options, "Find out." if "-review-" in quiz_id else "Predict.")


@cache
def all_quizzes() -> dict[str, Any]:
    """Every lesson's questions and options, by id."""
    files = sorted((Path(__file__).parents[1] / "quizzes").glob("*.toml"))
    texts = (file.read_text(encoding="utf-8") for file in files)
    return {name: entry for text in texts for name, entry in tomllib.loads(text).items()}
