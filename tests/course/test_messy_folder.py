"""The lessons that offer it run on a messy folder when only SOURCE is changed."""

import copy
import re

import pytest
from PIL import Image

import feedlab
from execute import execute
from lessons import notebook
from sample_files import make, saved, tone

pytestmark = pytest.mark.heavy
LABEL = "<b>$x_$</b>"


def pictures():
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


@pytest.mark.parametrize(
    ("lesson", "files"),
    [("01", pictures), ("02", pictures), ("03", clips), ("11", pictures), ("11", clips)],
)
def test_a_lesson_runs_on_a_messy_folder(lesson, files, tmp_path):
    content = files()
    table = "My data\r\nFile Name;Class\r\n" + "".join(
        f"{name};{[LABEL, 'train'][n % 2]}\r\n" for n, name in enumerate(content)
    )
    folder = make(
        tmp_path / "mes données [1]",
        {**content, "metadata.csv": table.encode("utf-16"), ".DS_Store": b""},
    )
    changed = copy.deepcopy(notebook(lesson))
    for cell in changed.cells:
        cell.source = re.sub(
            r"^SOURCE = .*", lambda _: f"SOURCE = {str(folder)!r}", cell.source, flags=re.M
        )
    execute(changed)
    outputs = [output for cell in changed.cells for output in cell.get("outputs", ())]
    (warning,) = [output.text for output in outputs if output.get("name") == "stderr"]
    assert re.search(r"Left out 1 file\(s\):\s+cut\.", warning)
    assert not [
        o
        for o in outputs
        if LABEL[:5] in re.sub(r'alt="[^"]*"', "", o.get("data", {}).get("text/html", ""))
    ]
