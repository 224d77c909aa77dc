"""The lessons that offer it run on a messy folder when only their first cell is changed."""

import copy
import re

import pytest
from PIL import Image

import claims
import feedlab
import walks
from execute import execute
from lessons import notebook, position
from sample_files import JPEG, make, saved, tone

LABEL = "<b>$x_$</b>"


def images():
    photos = [image.resize((90, 60)) for image in feedlab.load("sky")["test"][:7]["image"]]
    modes = ["P", "RGBA", "L", "RGB", "1", "LA"]
    files = {
        f"été {n}.JPG": saved(p.convert(mode))
        for n, (p, mode) in enumerate(zip(photos, modes, strict=False))
    }
    return {
        **files,
        "deep.png": saved(Image.new("I;16", (9, 9), 40000)),
        "cut.jpg": saved(photos[0])[:99],
    }


def clips():
    kinds = [
        (44100, "WAV", 2),
        (8000, "FLAC", 1),
        (22050, "MP3", 2),
        (16000, "OGG", 1),
        (48000, "WAV", 1),
    ]
    files = {
        f"été {n}.wav": tone(rate, kind, 0.5 + n, channels)
        for n, (rate, kind, channels) in enumerate(kinds)
    }
    return {**files, "cut.wav": tone()[:999]}


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("lesson", "files"),
    [("01", images), ("02", images), ("03", clips), ("11", images), ("11", clips)],
)
def test_a_lesson_runs_on_a_messy_folder(lesson, files, tmp_path):
    content = files()
    table = "My data\r\nFile Name;Class\r\n" + "".join(
        f"{name};{[LABEL, 'train'][n % 2]}\r\n" for n, name in enumerate(content)
    )
    folder = make(
        tmp_path / "mes données [1]",
        {**content, "metadata.csv": table.encode("utf-8-sig"), ".DS_Store": b""},
    )
    changed = copy.deepcopy(notebook(lesson))
    for cell in changed.cells:
        cell.source = re.sub(
            r"^SOURCE = .*", lambda _: f"SOURCE = {str(folder)!r}", cell.source, flags=re.M
        )
    execute(changed)
    outputs = [output for cell in changed.cells for output in cell.get("outputs", ())]
    noise = [output.text for output in outputs if output.get("name") == "stderr"]
    assert len(noise) == 1
    for warning in noise:
        assert re.search(r"Left out 1 file\(s\):\s+cut\.", warning)
        assert warning.count("Warning:") == 1, warning
    assert not [
        o
        for o in outputs
        if LABEL[:5] in re.sub(r'alt="[^"]*"', "", o.get("data", {}).get("text/html", ""))
    ]


@pytest.mark.heavy
@pytest.mark.parametrize("lesson", ["01", "02", "03"])
def test_load_options_settle_a_folder_with_two_readings(lesson, tmp_path):
    suffix, content = ("wav", tone()) if lesson == "03" else ("jpg", JPEG)
    kinds = ["road/bus", "road/car", "rail/tram"]
    folder = make(tmp_path / "nested", {f"{kind}/1.{suffix}": content for kind in kinds})
    install, setup, *rest = walks.cells_of(lesson, folder)
    told = 'LOAD_OPTIONS = {"label": lambda path: path.parent.name}'
    setup = walks.edited(setup, "LOAD_OPTIONS = {}", told)
    cells = walks.run([install, setup, *rest[: position(rest, "report") + 1]])
    assert not walks.problems(lesson, cells, figures=None)
    assert "'bus' 1, 'car' 1, 'tram' 1" in claims.text_of(cells[-1].outputs)
