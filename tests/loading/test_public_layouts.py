"""No layout is misread in silence, and the advice leads to the right result."""

import re
from pathlib import Path

import pytest

import feedlab
from public_layouts import LAYOUTS, Layout, files, table
from sample_files import advised, load, placed, said, tone

PAGE = Path(__file__).parents[2] / "docs" / "own-data.md"
SNIPPETS = re.findall(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.S)
EXAMPLES = {
    "pets": Layout(files("train/{pet}/{n}.jpg") | files("val/{pet}/{n}.jpg", "validation", ns=range(4))),
    "tiny-imagenet-200": LAYOUTS["Tiny ImageNet"],
    "GTSRB": LAYOUTS["GTSRB"],
    "speech_commands": LAYOUTS["Speech Commands"],
    "competition": LAYOUTS["a Kaggle competition"],
    "roboflow": LAYOUTS["a Roboflow export"],
    "dogs-vs-cats": Layout(files("train/{pet}.{n}.jpg") | files("test1/{n}.jpg", "test", "")),
    "cv-corpus/en": LAYOUTS["Common Voice"],
    "LJSpeech": LAYOUTS["LJ Speech"],
    "LibriSpeech": Layout({path: ["train", ""] for path in LAYOUTS["LibriSpeech"].right}, LAYOUTS["LibriSpeech"].others),
    "lectures": Layout({"monday.wav": ["train", ""]}, {"monday.wav": tone(seconds=9), "metadata.csv": re.search("```text\n(file.*?)```", PAGE.read_text("utf-8"), re.S)[1]}),
    "houses": Layout(files("{n}.jpg", label=""), {"prices.csv": table("photo,price", "{n}.jpg,{n}.5")}),
}  # fmt: skip


@pytest.fixture
def place(tmp_path):
    """Advice must not be misled by the names of the folders above the dataset."""
    return tmp_path / "test" / "it's masks [1]"


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_it_is_read_rightly_or_a_warning_leads_there(layout, place):
    folder, options = layout.write(place), {}
    for cause, ending in layout.steps:
        message = said(folder, **options)
        assert cause in message
        options |= next(told for line, told in advised(message).items() if line.endswith(ending))
    loaded, _, notes = load(folder, **options)
    assert (placed(loaded, folder), notes) == (layout.right, "")


# To call "NA" missing is to give up its files, as that line's condition says.
@pytest.mark.parametrize("name", [n for n in LAYOUTS if LAYOUTS[n].steps and n != "North America"])
def test_no_advised_line_loses_a_sample(name, place):
    folder = LAYOUTS[name].write(place)
    lines = advised(said(folder))
    assert lines
    for line, options in lines.items():
        loaded, left_out, _ = load(folder, **options)
        lost = LAYOUTS[name].right.keys() - placed(loaded, folder).keys()
        assert not lost, (line, left_out)


@pytest.mark.parametrize("snippet", SNIPPETS, ids=lambda snippet: re.search('"(.*?)"', snippet)[1])
def test_the_examples_in_the_docs(snippet, tmp_path, monkeypatch, capsys):
    name = re.search('"(.*?)"', snippet)[1]
    folder = EXAMPLES[name].write(tmp_path / name)
    monkeypatch.chdir(tmp_path)
    exec(snippet, names := {"feedlab": feedlab})
    data = names["data"]
    assert placed(data, folder) == EXAMPLES[name].right
    assert (data.report.left_out, data.report.warnings) == ({}, ())
    if name == "houses":
        assert data["train"]["price"][:] == [n + 0.5 for n in range(8)]
    if name == "cv-corpus/en":
        assert data["test"][0]["sentence"] == '"Say 12," she said.'
    if name == "lectures":
        assert data["train"].remove_columns("audio")[-1] == {
            "start": 6,
            "end": None,
            "text": "Any questions?",
        }
    if name == "pets":
        shown = capsys.readouterr().out.replace(str(folder.resolve()), "/home/me/pets")
        assert f"```text\n{shown}```" in PAGE.read_text("utf-8")
