import json
import os
import subprocess
import sys
import threading
import time
import warnings
from pathlib import Path

import datasets
import numpy as np
import pytest
import soundfile
import torch
from PIL import Image, ImageFile

import feedlab
from feedlab.loading.files import checks
from sample_files import (
    INPUTS,
    JPEG,
    RAMP,
    deep_colour_png,
    load,
    make,
    needs_inputs,
    placed,
    png,
    saved,
    tone,
)

LAYOUTS = {
    "classes": {"cat/1.jpg": "train cat", "dog/a/b/1.jpg": "train dog"},
    "no classes": {"1.jpg": "train ", "test_2.jpg": "train "},
    "one generic folder": {"images/1.jpg": "train "},
    "spellings": {"Training/a/1.jpg": "train a", "VALID/a/1.jpg": "validation a", "test_set/a/1.jpg": "test a"},
    "dev and eval": {"train2017/a/1.jpg": "train a", "dev/a/1.jpg": "validation a", "eval/a/1.jpg": "test a"},
    "eval beside test": {"train/a/1.jpg": "train a", "eval/a/1.jpg": "validation a", "test/a/1.jpg": "test a"},
    "only a test split": {"test/a/1.jpg": "test a", "test/b/1.jpg": "test b"},
    "a class called train": {"bus/1.jpg": "train bus", "train/1.jpg": "train train"},
    "the same, nested": {"bus/x/1.jpg": "train bus", "train/x/1.jpg": "train train", "train/y/1.jpg": "train train"},
    "the same, in splits": {"train/train/1.jpg": "train train", "train/bus/1.jpg": "train bus", "test/train/1.jpg": "test train"},
    "words inside names": {"test tube/1.jpg": "train test tube", "toy train/train_1.jpg": "train toy train", "contest/val.jpg": "train contest"},
    "unzipped": {"set/set/train/a/1.jpg": "train a", "set/set/val/a/1.jpg": "validation a"},
    "unzipped splits": {"seg_train/seg_train/a/1.jpg": "train a", "seg_test/seg_test/a/1.jpg": "test a"},
    "class, then split": {"a/train/1.jpg": "train a", "a/test/1.jpg": "test a", "b/train/1.jpg": "train b"},
    "an unlabelled test split": {"train/a/1.jpg": "train a", "train/b/1.jpg": "train b", "test/1.jpg": "test "},
    "splits with a prefix": {"cars_train/a/1.jpg": "train a", "cars_test/a/1.jpg": "test a"},
    "splits with a suffix": {"train-clean-100/a/1.jpg": "train a", "dev-clean/a/1.jpg": "validation a"},
    "a wrapper in a split": {"train/train_data/a/1.jpg": "train a", "holdout/images/1.jpg": "test "},
    "a class called photos": {"train/photos/2020/1.jpg": "train photos", "train/.22/1.jpg": "train .22"},
    "odd names": {"pêche [1]/é *?#%.JPG": "train pêche [1]", "pe\u0302che/no extension": "train pêche", "x/y.dat": "train x"},
}  # fmt: skip


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_folders_name_the_splits_and_classes(layout, tmp_path):
    folder = make(tmp_path / "photos [2024]", list(layout))
    loaded, left_out, _ = load(folder)
    assert placed(loaded, folder) == {path: place.split(" ", 1) for path, place in layout.items()}
    assert not left_out
    assert all(row["image"].size == (32, 24) for split in loaded.values() for row in split)


def test_litter_is_ignored_and_everything_else_that_is_left_out_is_listed(tmp_path):
    litter = [
        "a/._1.jpg",
        "__MACOSX/a/1.jpg",
        ".ipynb_checkpoints/1.jpg",
        "a/Thumbs.db",
        "@eaDir/1.jpg",
    ]
    make(tmp_path, ["a/1.jpg", "b/1.jpg", "stray.jpg", *litter])
    bad = {
        "a/empty.jpg": b"",
        "a/cut.jpg": JPEG[:-200],
        "a/zeros.jpg": JPEG[:-200] + bytes(200),
        "a/page.jpg": "<html>",
        "b/sound.wav": tone(),
    }
    make(
        tmp_path,
        {
            **bad,
            "README.md": "hi",
            "a/1.txt": "BMW, a caption",
            "c/phone.heic": b"\0\0\0\x18ftypheic",
        },
    )
    (tmp_path / "a/gone.jpg").symlink_to("nowhere")
    (tmp_path / "a/circle").symlink_to(tmp_path)
    os.mkfifo(tmp_path / "b/pipe.jpg")
    with pytest.warns(
        feedlab.LeftOutWarning, match=r"(?s)a/cut\.jpg: .*truncated.*pillow-heif"
    ) as caught:
        loaded = feedlab.load(tmp_path)
    assert placed(loaded, tmp_path) == {"a/1.jpg": ["train", "a"], "b/1.jpg": ["train", "b"]}
    assert loaded["train"].features["label"].names == ["a", "b"]
    assert set(caught[0].message.files) == {
        *bad,
        "stray.jpg",
        "c/phone.heic",
        "a/gone.jpg",
        "b/pipe.jpg",
    }


def test_a_folder_that_is_no_split_beside_splits_is_listed(tmp_path):
    make(tmp_path / "1", ["train/a/1.jpg", "train/b/1.jpg", "unsorted/1.jpg"])
    assert list(load(tmp_path / "1")[1]) == ["unsorted/1.jpg"]
    make(
        tmp_path / "2", ["s_train/s_train/a/1.jpg", "s_test/s_test/a/1.jpg", "s_pred/s_pred/1.jpg"]
    )
    assert list(load(tmp_path / "2")[1]) == ["s_pred/s_pred/1.jpg"]


def test_a_stray_picture_beside_a_wrapper_is_listed(tmp_path):
    make(
        tmp_path, ["preview.png", *(f"data/{s}/{c}/1.jpg" for s in ("train", "test") for c in "ab")]
    )
    loaded, left_out, _ = load(tmp_path)
    assert (loaded.num_rows, list(left_out)) == ({"train": 2, "test": 2}, ["preview.png"])


@pytest.mark.parametrize(
    ("files", "doubt"),
    [
        (["train/1.jpg", "test/1.jpg", "extra/1.jpg"], "were not taken for splits"),
        (["x/a/1.jpg", "x/b/1.jpg", "y/a/1.jpg", "y/b/1.jpg"], "hold further folders"),
        (["scans/1.jpg", "scans/2.jpg"], "there is only one"),
    ],
)
def test_folders_that_may_be_no_classes_are_announced(files, doubt, tmp_path):
    assert doubt in load(make(tmp_path, files))[2]


def test_what_is_ambiguous_or_unusable_is_explained(tmp_path):
    with pytest.raises(ValueError, match=r"\['dev', 'val'\] all name the split"):
        load(make(tmp_path / "two", ["train/a/1.jpg", "val/a/1.jpg", "dev/a/1.jpg"]))
    with pytest.raises(FileNotFoundError, match=r"(?s)no usable images.*a/1\.jpg: It is empty"):
        load(make(tmp_path / "none", {"a/1.jpg": b""}))
    files = ["train/cat/1.jpg", "train/a/1.jpg", "test/Cat/1.jpg", "test/A/1.jpg"]
    loaded, _, notes = load(make(tmp_path / "case", files))
    assert loaded["test"].features["label"].names == ["A", "a", "cat"]
    assert "['Cat', 'cat'] were taken for one class" in notes
    assert "no file of the classes ['A']" in notes


def test_a_messy_folder_is_packed_for_load_dataset(tmp_path):
    make(tmp_path, ["bus/1.jpg", "train/1.jpg", "train/2.jpg"])
    info = datasets.load_dataset_builder(feedlab.hub_layout(tmp_path)).info
    assert (info.splits["train"].num_examples, info.features["label"].names) == (
        3,
        ["bus", "train"],
    )
    packed = datasets.load_dataset(feedlab.hub_layout(tmp_path / "train", rows=1))["train"]
    (row,) = packed.with_format("arrow")[:].to_pylist()
    assert row["image"]["bytes"] in [file.read_bytes() for file in (tmp_path / "train").iterdir()]
    assert packed.features["label"].names == ["unlabelled"]


def test_numbered_classes_keep_their_numbers(tmp_path):
    loaded, _, _ = load(make(tmp_path, [f"{n}/1.jpg" for n in range(12)]))
    assert loaded["train"].features["label"].names == [str(n) for n in range(12)]


def test_every_row_reads_as_read_image_reads_its_file(tmp_path):
    grey, tags = Image.fromarray(RAMP), Image.Exif()
    tags[0x0112] = 6
    files = {
        "1.png": saved(grey),
        "2.png": saved(grey.convert("RGB").quantize(64), transparency=0),
        "3.png": saved(Image.merge("LA", [grey, grey]), exif=tags),
        "4.tif": saved(grey.convert("CMYK"), "TIFF"),
        "5.png": saved(Image.fromarray(RAMP.astype(np.uint16) * 257)),
        "6.tif": saved(Image.fromarray(RAMP.astype(np.float32) / 255), "TIFF"),
        "7.jpg": saved(grey.convert("RGB"), "JPEG", exif=tags),
        "8.jpg": saved(grey.convert("1")),
        "9.png": deep_colour_png(np.dstack([RAMP] * 3).astype(np.uint16) * 257),
    }
    loaded, left_out, notes = load(make(tmp_path, files))
    assert (left_out, notes) == ({}, "")
    for row, content in zip(loaded["train"], files.values(), strict=True):
        assert (
            torch.tensor(np.array(row["image"])).permute(2, 0, 1).equal(feedlab.read_image(content))
        )


def test_a_guessed_scale_is_shared_stated_and_can_be_set(tmp_path):
    def brightest(loaded):
        return [int(np.max(row["image"])) for row in loaded["train"]]

    def flat(value, size=4):
        return saved(Image.fromarray(np.full((size, size), value, np.uint16)))

    twelve = make(tmp_path / "twelve", {"1.png": flat(4095), "2.png": flat(200)})
    loaded, _, notes = load(twelve)
    assert (brightest(loaded), "4095 was taken as white" in notes) == ([255, 12], True)
    loaded, _, notes = load(twelve, white=8190)
    assert (brightest(loaded), notes) == ([128, 6], "")
    mixed = {"1.png": flat(65535), "2.png": flat(2570), "3.png": flat(4095, size=5)}
    assert brightest(load(make(tmp_path / "mixed", mixed))[0]) == [255, 10, 255]


@pytest.mark.slow
def test_a_phones_largest_photograph_loads_and_can_be_indexed(tmp_path):
    make(tmp_path, {"1.png": png(16320, 12240, 8, 0, [bytes(16320)] * 12240)})
    loaded, left_out, notes = load(tmp_path)
    assert (loaded["train"][0]["image"].size, left_out) == ((8160, 6120), {})
    assert "half size" in notes


def test_large_images_are_decoded_one_at_a_time(tmp_path, monkeypatch):
    make(tmp_path, {f"{n}.png": saved(Image.new("RGBA", (40, 40))) for n in range(8)})
    monkeypatch.setattr(checks, "LARGE_PIXELS", 1000)
    decode, running, most = ImageFile.ImageFile.load, set(), []

    def slowly(image):
        running.add(threading.get_ident())
        time.sleep(0.002)  # so that any other thread gets its turn
        most.append(len(running))
        running.discard(threading.get_ident())
        return decode(image)

    monkeypatch.setattr(ImageFile.ImageFile, "load", slowly)
    assert (len(load(tmp_path)[0]["train"]), set(most)) == (8, {1})


def test_an_archive_must_be_unpacked(tmp_path):
    make(tmp_path, {"photos.zip": b"PK\x05\x06" + bytes(18)})
    with pytest.raises(FileNotFoundError, match=r"photos\.zip: It is an archive.*unpack it"):
        load(tmp_path)
    with pytest.raises(NotADirectoryError, match="Unpack it"):
        load(tmp_path / "photos.zip")


def test_clips_are_left_undecoded_and_damaged_ones_are_listed(tmp_path):
    good = {
        "a/1.wav": tone(),
        "a/2.WAV": tone(44100, "FLAC", channels=2),
        "b/1.mp3": tone(kind="MP3"),
    }
    bad = {
        "a/cut.wav": tone()[:999],
        "a/cut.flac": tone(kind="FLAC")[:-999],
        "b/0.wav": tone(seconds=0),
    }
    loaded, left_out, _ = load(make(tmp_path, {**good, **bad, "b/cover.jpg": JPEG}))
    assert set(left_out) == {*bad, "b/cover.jpg"}
    assert [len(feedlab.read_audio(row["audio"])) for row in loaded["train"]] == [16000] * 3


def test_the_folder_is_never_written_to_and_a_change_reaches_map(tmp_path):
    def shades():
        train = load(tmp_path)[0]["train"]
        return train.map(lambda row: {"shade": int(np.max(row["image"]))})["shade"][:]

    def state():
        return {path: path.stat().st_mtime_ns for path in [tmp_path, *tmp_path.rglob("*")]}

    def paint(shade):
        make(
            tmp_path,
            {
                f"a/{mode}.bmp": saved(Image.new("L", (4, 4), shade).convert(mode), "BMP")
                for mode in ("L", "RGBA")
            },
        )

    paint(10)
    before = state()
    assert (shades(), state()) == ([10, 10], before)
    paint(20)
    for path, date in before.items():  # as `cp -p` would leave them: the same size and date
        os.utime(path, ns=(date, date))
    assert shades() == [20, 20]


def test_only_new_and_changed_files_are_decoded_again(tmp_path, monkeypatch):
    first = load(make(tmp_path, ["a/1.jpg", "a/2.jpg"]))[0]["train"]
    judge, judged = checks._judge, []
    monkeypatch.setattr(checks, "_judge", lambda f, s: judged.append(Path(f).name) or judge(f, s))
    assert load(tmp_path)[0]["train"]._fingerprint == first._fingerprint
    assert len(load(make(tmp_path, ["a/3.jpg"]))[0]["train"]) == 3
    assert judged == ["3.jpg"]


def test_a_name_that_is_not_utf8_still_loads(tmp_path):
    make(tmp_path, [os.fsdecode(b"caf\xe9/\xe9.jpg")])
    assert load(tmp_path)[0]["train"][0]["image"].size == (32, 24)


def test_parquet_files_in_a_folder_with_brackets(tmp_path):
    rows = datasets.Dataset.from_dict({"x": [1, 2]})
    for split in ("train", "test"):
        rows.to_parquet(str(tmp_path / "plain" / f"{split}.parquet"))
    (tmp_path / "plain").rename(tmp_path / "set [1]")
    assert load(tmp_path / "set [1]")[0].num_rows == {"train": 2, "test": 2}


def test_a_long_scan_shows_progress(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(checks, "QUIET_SECONDS", 0)
    load(make(tmp_path, ["1.jpg", "2.jpg"]))
    assert "Checking files" in capsys.readouterr().err


@pytest.mark.heavy
def test_100_000_files_take_little_memory(tmp_path):
    names = [f"cat.{n}.jpg" for n in range(100_000)]
    table = "file,label\n" + "".join(f"{name},c{n % 50}\n" for n, name in enumerate(names))
    make(make(tmp_path, [f"images/{name}" for name in names]), {"labels.csv": table})
    script = (
        "import resource, sys; from feedlab import load\n"
        "peak = lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss\n"
        "before = peak(); print(len(load(sys.argv[1])['train']), peak() - before)"
    )
    rows, kilobytes = map(
        int, subprocess.check_output([sys.executable, "-c", script, tmp_path]).split()
    )
    assert (rows, kilobytes < 200_000) == (100_000, True), kilobytes


@needs_inputs
def test_real_folders():
    for name, expected in json.loads((INPUTS / "folders/expected.json").read_text("utf-8")).items():
        loaded, left_out, notes = load(INPUTS / "folders" / name)
        assert placed(loaded, INPUTS / "folders" / name) == expected["files"], name
        assert (sorted(left_out), notes) == (expected["skipped"], ""), name


@needs_inputs
def test_real_images_as_rows_and_as_files():
    expected = json.loads((INPUTS / "images/expected.json").read_text("utf-8"))
    loaded, left_out, _ = load(INPUTS / "images")
    assert not left_out
    for row, name in zip(loaded["train"], sorted(expected), strict=True):
        with warnings.catch_warnings(action="ignore"):
            direct = feedlab.read_image(INPUTS / "images" / name).permute(1, 2, 0)
        image, right = np.array(row["image"]), expected[name]
        assert np.array_equal(image, direct), name
        assert image.shape == (right["height"], right["width"], 3), name
        assert image.std() > 10, name
        if right["mean_rgb"]:
            quarters = [
                q.mean() for half in np.array_split(image, 2) for q in np.array_split(half, 2, 1)
            ]
            assert image.mean((0, 1)) == pytest.approx(right["mean_rgb"], abs=3), name
            assert quarters == pytest.approx(right["quadrant_means"], abs=4), name


@needs_inputs
def test_real_clips_as_rows_and_as_files():
    expected = json.loads((INPUTS / "audio/expected.json").read_text("utf-8"))
    loaded, left_out, _ = load(INPUTS / "audio")
    assert not left_out
    for row, name in zip(loaded["train"], sorted(set(expected) - set(left_out)), strict=True):
        right = expected[name]
        assert soundfile.info(row["audio"]["path"]).samplerate == right["rate"]
        for source in (row["audio"], INPUTS / "audio" / name):
            clip = feedlab.read_audio(source, right["rate"])
            assert len(clip) / right["rate"] == pytest.approx(
                right["duration"], abs=0.06 if right["lossy"] else 0.002
            ), name
            assert clip.square().mean().sqrt() == pytest.approx(right["rms"], rel=0.05), name
