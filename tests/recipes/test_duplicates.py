"""Copies of a picture, and splits that keep copies and groups on one side."""

import io
import shutil

import numpy as np
import pytest
import soundfile
from datasets import ClassLabel, Dataset
from datasets import Image as ImageFeature
from PIL import Image, ImageDraw

import feedlab
import unlike_folders
from feedlab import recipes
from feedlab.recipes import duplicates
from sample_files import saved

SKY = sorted(feedlab.sample_path("sky").glob("train/*/*.jpg"))[::4]


def turned(image):
    tags = Image.Exif()
    tags[0x0112] = 6
    return saved(image.transpose(Image.Transpose.ROTATE_90), "JPEG", exif=tags, quality=90)


COPIES = {
    "smaller": lambda image: saved(image.reduce(2), "JPEG", quality=75),
    "as a PNG": lambda image: saved(image, "PNG"),
    "larger, as WebP": lambda image: saved(image.resize((700, 650)), "WEBP", quality=90),
    "turned, with an EXIF tag": turned,
}


@pytest.mark.parametrize("kind", COPIES)
def test_each_copy_is_paired_with_its_original_and_nothing_else(kind, monkeypatch):
    monkeypatch.setattr(duplicates, "AT_ONCE", 16)  # so that there are several blocks
    copies = [COPIES[kind](Image.open(file).convert("RGB")) for file in SKY[::3]]
    assert recipes.find_duplicates(SKY, copies) == list(zip(SKY[::3], copies, strict=True))
    within = recipes.duplicate_rows([*SKY, *copies])
    assert within == [(3 * n, len(SKY) + n) for n in range(len(copies))]


def test_small_copies_are_found_though_jpeg_has_smeared_their_colours(tmp_path):
    drawn = sorted(unlike_folders.images(tmp_path).glob("*/*.jpg"))
    copies = [COPIES["smaller"](Image.open(file)) for file in drawn]
    assert min(Image.open(io.BytesIO(copy)).size for copy in copies) == (75, 55)
    assert recipes.duplicate_rows(drawn, copies) == [(n, n) for n in range(len(drawn))]


def test_different_objects_on_a_plain_background_are_not_copies():
    def page(shape, colour):
        image = Image.new("RGB", (400, 400), "white")
        getattr(ImageDraw.Draw(image), shape)((170, 170, 230, 230), colour)
        return saved(image, "JPEG")

    colours = ("navy", "darkred", "grey", "red", "green")  # the last two are equally bright
    pages = [page(shape, colour) for shape in ("ellipse", "rectangle") for colour in colours]
    assert recipes.find_duplicates(pages) == []
    assert recipes.find_duplicates([], pages) == recipes.find_duplicates(pages, []) == []


def test_a_file_that_cannot_be_read_is_named(tmp_path):
    (tmp_path / "broken.jpg").write_bytes(b"no picture")
    with pytest.raises(recipes.Unreadable, match=r"broken\.jpg"):
        recipes.find_duplicates(SKY[:2], [tmp_path / "broken.jpg"])


def table(files, labels):
    rows = [{"bytes": f} if isinstance(f, bytes) else {"path": str(f)} for f in files]
    made = Dataset.from_dict({"image": rows, "label": labels, "row": range(len(files))})
    return made.cast_column("image", ImageFeature()).cast_column(
        "label", ClassLabel(names=["a", "b"])
    )


@pytest.mark.parametrize("seed", range(3))
def test_copies_and_groups_stay_on_one_side(seed):
    copies = [COPIES["smaller"](Image.open(file).convert("RGB")) for file in SKY[:20]]
    rows = table([*SKY[:20], *copies], [0, 1] * 20)
    train, held = recipes.hold_out(rows, seed=seed)
    assert sorted([*train["row"], *held["row"]]) == list(range(40))
    assert sorted(held["label"]) == [0] * 4 + [1] * 4
    assert not {row % 20 for row in train["row"]} & {row % 20 for row in held["row"]}
    patients = [f"p{row // 4}" for row in range(40)]
    train, held = recipes.hold_out(rows, groups=patients, seed=seed)
    assert len(held) == 8  # a patient, and the one who has the copies of their pictures
    assert not {row % 20 // 4 for row in train["row"]} & {row % 20 // 4 for row in held["row"]}


def test_groups_that_cannot_be_split_are_refused():
    rows = table(SKY[:8], [0, 1] * 4)
    with pytest.raises(ValueError, match="too few"):
        recipes.hold_out(rows, groups=["one"] * 8)
    with pytest.raises(ValueError, match="a group for each"):
        recipes.hold_out(rows, groups=["one", None] * 4)


def test_identical_clips_are_linked(tmp_path):
    for name, seed in {"a": 0, "b": 1, "c": 0}.items():
        soundfile.write(
            file := io.BytesIO(), np.random.default_rng(seed).random(900), 8000, format="WAV"
        )
        (tmp_path / f"{name}.wav").write_bytes(file.getvalue())
    clips = Dataset.from_dict({"audio": sorted(map(str, tmp_path.iterdir()))})
    assert recipes.copy_groups(clips) == [0, 1, 0]
    assert recipes.duplicate_rows(clips) == [(0, 2)]
    first, second, third = sorted(tmp_path.iterdir())
    assert recipes.find_duplicates([first, second], [third]) == [(first, third)]


@pytest.mark.parametrize("seed", range(5))
def test_groups_from_a_tables_column_come_near_the_share_however_uneven(tmp_path, seed):
    patients = [f"p{n}" for n, count in enumerate([28, 9, 2, 1, 1, 1]) for _ in range(count)]
    lines = [f"{n}.jpg,{'ab'[n % 2]},{patient}" for n, patient in enumerate(patients)]
    (tmp_path / "metadata.csv").write_text("\n".join(["file_name,label,Patient", *lines]))
    for number, file in enumerate(SKY[: len(patients)]):
        shutil.copy(file, tmp_path / f"{number}.jpg")
    rows = recipes.load_splits(tmp_path, group_column="patient")["train"]
    train, held = recipes.hold_out(rows, groups=rows["group"], seed=seed)
    assert not set(train["group"]) & set(held["group"])
    assert 5 <= len(held) <= 14


def test_load_names_a_file_that_is_in_two_splits_and_not_one_that_is_twice_in_one(tmp_path):
    places = ["train/a/1", "train/a/2", "train/b/3", "train/b/again", "test/a/4", "test/b/renamed"]
    for place, number in zip(places, [0, 1, 2, 1, 3, 2], strict=True):
        (tmp_path / place).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(SKY[number], tmp_path / f"{place}.jpg")
    with pytest.warns(UserWarning, match="more than one split"):
        (warning,) = feedlab.load(tmp_path).report.warnings
    assert "1 file(s)" in warning
    assert "test/b/renamed.jpg = train/b/3.jpg" in warning
