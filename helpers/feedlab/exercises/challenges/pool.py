"""What a seed draws from: edits to a pipeline that is right, though it reads loose files.

Reading this file tells you which mistakes there can be. It spoils the challenge.
"""

import random
from pathlib import Path
from typing import NamedTuple

FAULTS_DRAWN = 3


class Edit(NamedTuple):
    """At most one edit is drawn for each `part` of the pipeline."""

    part: str
    changes: dict[str, str]
    only_for: str = ""


SHUFFLE, RNG = "shuffle=True", "rng = random.Random(random.random())"
FAULTS = {
    "unshuffled": Edit("order", {SHUFFLE: "shuffle=epoch > 0"}),
    "one order": Edit("order", {SHUFFLE: f"{SHUFFLE}, generator=torch.Generator().manual_seed(0)"}),
    "with replacement": Edit("order", {
        SHUFFLE: "sampler=torch.utils.data.WeightedRandomSampler([1] * len(samples), len(samples))",
    }),
    "dropped tail": Edit("count", {"batch_size=16": "batch_size=16, drop_last=True"}),
    "header twice": Edit("count", {"DictReader(lines)": "DictReader(lines[:1] + lines[2:])"}),
    "classes as met": Edit("labels", {
        'sorted({row["class"] for row in self.rows})':
        'list(dict.fromkeys(row["class"] for row in self.rows))',
    }),
    "labels sorted apart": Edit("labels", {
        '[row["name"] for row in self.rows]': 'sorted(row["name"] for row in self.rows)',
    }),
    "seeded by index": Edit("draws", {RNG: "rng = random.Random(index)"}),
    "seeded by epoch": Edit("draws", {RNG: "rng = random.Random(self.epoch)"}),
    "flip that never comes": Edit("draws", {"rng.random() < 0.5": "rng.randrange(1) > 0.5"}),
    "EXIF ignored": Edit("decode", {
        "    image = ImageOps.exif_transpose(image)\n": "", "Image, ImageOps": "Image",
    }, "images"),
    "zeros for grey": Edit("decode", {
        '    image = image.convert("RGB")\n':
        '    image = image if image.mode == "RGB" else Image.new("RGB", image.size)\n',
    }, "images"),
    "squashed": Edit("size", {"v2.Resize(40)": "v2.Resize((40, 40))"}, "images"),
    "reshape for permute": Edit("axes", {
        "pixels.permute(2, 0, 1)": "pixels.reshape(3, image.height, image.width)",
    }, "images"),
    "BGR": Edit("axes", {"np.array(image)": "np.array(image)[..., ::-1].copy()"}, "images"),
    "flipped upside down": Edit("axes", {"window.flip(-1)": "window.flip(1)"}, "images"),
    "rescaled twice": Edit("scale", {"(inputs - MEAN)": "(inputs / 255 - MEAN)"}, "images"),
    "swapped statistics": Edit("scale", {"- MEAN) / STD": "- STD) / MEAN"}, "images"),
    "one rate for all": Edit("size", {"mono, rate, RATE": "mono, 44_100, RATE"}, "clips"),
    "one channel": Edit("decode", {"recording.mean(axis=1)": "recording[:, 0]"}, "clips"),
    "channels summed": Edit("decode", {"recording.mean(axis=1)": "recording.sum(axis=1)"}, "clips"),
    "int16 range": Edit("scale", {'dtype="float32"': 'dtype="int16"'}, "clips"),
    "played backwards": Edit("axes", {"-window if": "window.flip(-1) if"}, "clips"),
}  # fmt: skip
WASTES = {
    "asks first": Edit("requests", {
        "def fetch(url):\n": 'def fetch(url):\n    assert fsspec.filesystem("http").size(url)\n',
    }),
    "reads the index again": Edit("requests", {
        'self.rows[index]["class"]': 'read_index(self.address)[index]["class"]',
    }),
    "a key for each epoch": Edit("cache", {'"{name}.pt"': '"{self.epoch}-{name}.pt"'}),
    "a key that never hits": Edit("cache", {"file.exists()": 'file.with_suffix("").exists()'}),
    "doubles": Edit("batches", {'"inputs": window,': '"inputs": window.double(),'}),
    "an unused column": Edit("batches", {'"inputs": window,': '"inputs": window, "raw": window,'}),
    "floats": Edit("batches", {}),
}  # fmt: skip


def draw(kind: str, rng: random.Random) -> list[Edit]:
    """A few faults, and a waste for each part that can have one."""

    def one_for_each_part(edits: dict[str, Edit]) -> list[Edit]:
        fitting = [edit for edit in edits.values() if edit.only_for in ("", kind)]
        return list({edit.part: edit for edit in rng.sample(fitting, len(fitting))}.values())

    return rng.sample(one_for_each_part(FAULTS), FAULTS_DRAWN) + one_for_each_part(WASTES)


def source(kind: str, edits: list[Edit]) -> str:
    pieces = (Path(__file__).with_name(f"{name}.py.txt") for name in (kind, "loader"))
    text = "\n\n".join(piece.read_text(encoding="utf-8") for piece in pieces)
    for old, new in (change for edit in edits for change in edit.changes.items()):
        assert text.count(old) == 1, old
        text = text.replace(old, new)
    return text
