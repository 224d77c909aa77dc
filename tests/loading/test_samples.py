import csv
import errno
import os
import re
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import datasets
import numpy as np
import pandas as pd
import pytest
import soundfile
from PIL import Image

import feedlab
from feedlab.base.paths import cache_dir
from feedlab.loading.galaxies import WAVELENGTHS, simulate
from sample_files import JPEG, advised, load, make, said, tone

DATA = feedlab.sample_path("sky").parent


@pytest.mark.parametrize(
    ("name", "column", "train", "test", "classes"),
    [
        ("fashion", "image", 10_000, 2_000, 10),
        ("sky", "image", 225, 56, 4),
        ("speech", "audio", 480, 120, 5),
        ("commands", "audio", 160, 40, 10),
    ],
)
def test_a_sample_set_loads_and_decodes(name, column, train, test, classes):
    loaded = feedlab.load(name)
    assert loaded.num_rows == {"train": train, "test": test}
    assert f"the sample set {name!r}" in loaded.report.files
    assert sum(loaded.report.counts["test"].values()) == test
    for split in loaded.values():
        assert split.column_names == [column, "label"]
        assert len(set(split["label"][:])) == split.features["label"].num_classes == classes
        read = feedlab.read_image if column == "image" else feedlab.read_audio
        assert read(split[-1][column]).float().std() > 0


def test_the_data_fits_in_25_megabytes():
    assert sum(path.stat().st_size for path in DATA.rglob("*") if path.is_file()) < 25e6


def test_every_photograph_has_a_credit_and_no_object_is_in_both_splits():
    with (DATA / "sky-credits.csv").open(encoding="utf-8", newline="") as table:
        credits = {Path(row["file"]).stem: row for row in csv.DictReader(table)}
    files = list(DATA.glob("sky/*/*/*.jpg"))
    assert sorted(file.stem for file in files) == sorted(credits)
    assert all(row["credit"] and row["licence"] for row in credits.values())
    assert all(file.parent.name == credits[file.stem]["label"] for file in files)
    placed = {(credits[file.stem]["object"], file.parts[-3]) for file in files}
    assert max(Counter(name for name, _ in placed).values()) == 1


def test_the_clips_are_as_described():
    speech = [soundfile.info(file) for file in DATA.glob("speech/*/*/*")]
    assert {clip.samplerate for clip in speech} == {8000}
    assert all(0.3 <= clip.duration <= 2 for clip in speech)
    train, test = ({f.stem[:2] for f in DATA.glob(f"commands/{s}/*/*")} for s in ("train", "test"))
    assert (len(train), len(test), train & test) == (8, 2, set())


@pytest.mark.slow
def test_galaxies_are_reproducible_and_their_lines_move_with_redshift():
    galaxies = feedlab.load("galaxies").with_format("numpy")
    assert galaxies.num_rows == {"train": 256, "test": 64}
    for row in galaxies["test"].take(5):
        assert row["image"].shape == (152, 152, 3)
        assert np.array_equal(row["image"], simulate(int(row["targetid"]))["image"])
        h_alpha = np.argmin(abs(WAVELENGTHS - 6563 * (1 + row["redshift"])))
        assert row["spectrum"][h_alpha] > row["spectrum"][h_alpha - 100] + 2


def test_a_hub_layout_with_configurations_and_other_column_names(tmp_path):
    rows = {"img": [Image.new("RGB", (4, 4))] * 2, "labels": [1, 0]}
    features = datasets.Features(img=datasets.Image(), labels=datasets.ClassLabel(names=["a", "b"]))
    card = "---\nconfigs:\n"
    for config, count in [("small", 1), ("large", 2)]:
        table = datasets.Dataset.from_dict(rows, features).take(count)
        table.to_parquet(tmp_path / config / "validation-00000-of-00001.parquet")
        card += f"- config_name: {config}\n  data_files:\n  - split: validation\n"
        card += f"    path: {config}/validation-*\n"
    (tmp_path / "README.md").write_text(f"{card}---\n")
    loaded = feedlab.load(tmp_path, name="large")
    assert loaded.num_rows == {"validation": 2}
    assert loaded["validation"].column_names == ["image", "label"]
    assert loaded.report.counts == {"validation": {"a": 1, "b": 1}}
    assert loaded.report.labels == "the column 'labels'"
    for options in ({}, {"name": "medium"}):
        message = said(tmp_path, **options)
        assert "configurations, ['small', 'large']" in message
    (options,) = advised(message).values()
    packed = datasets.load_dataset(feedlab.hub_layout(tmp_path, **options))["validation"]
    assert (packed.column_names, packed["label"][:]) == (["image", "label"], [1])


def test_a_hub_id_goes_to_load_dataset_and_a_failure_says_what_to_do(monkeypatch):
    def unreachable(path, name, cache_dir):
        raise ConnectionError(f"no way to {path}:{name}")

    monkeypatch.setattr(datasets, "load_dataset", unreachable)
    with pytest.raises(ConnectionError, match=r"taken for a Hub id.*no way to owner/set:en-US"):
        feedlab.load("owner/set", name="en-US")


def test_a_folder_is_not_written_to_and_a_change_to_it_is_seen(tmp_path):
    folder = shutil.copytree(DATA / "sky/test", tmp_path / "photos")
    before = sorted(folder.rglob("*"))
    train = feedlab.load(folder)["train"]
    assert (len(train), sorted(folder.rglob("*"))) == (56, before)
    assert Path(train.cache_files[0]["filename"]).is_relative_to(cache_dir())
    next(folder.glob("galaxy/*")).unlink()
    assert len(feedlab.load(folder)["train"]) == 55


@pytest.mark.slow
def test_a_sample_sets_name_never_means_a_folder(tmp_path, monkeypatch):
    make(tmp_path, ["scenes/1.jpg"])
    monkeypatch.chdir(tmp_path)
    assert "the sample set 'scenes'" in feedlab.load("scenes").report.files
    assert [feedlab.load(own).num_rows for own in ("./scenes", Path("scenes"))] == [
        {"train": 1}
    ] * 2


def test_a_bad_source_is_explained(tmp_path):
    with pytest.raises(FileNotFoundError, match="Did you mean 'fashion'"):
        feedlab.load("fasion")
    with pytest.raises(ValueError, match="The sets are commands"):
        feedlab.sample_path("../tests")
    with pytest.raises(NotADirectoryError, match="Give the folder"):
        feedlab.load(DATA / "CREDITS.md")
    with pytest.raises(FileNotFoundError, match="class folders"):
        feedlab.load(tmp_path)


@pytest.mark.slow
def test_a_lesson_caches_only_in_the_workbooks_folder(tmp_path):
    lesson = (
        "import datasets, feedlab; feedlab.setup(); "
        "datasets.load_dataset(str(feedlab.sample_path('sky')), split='test').shuffle(0)"
    )
    environment = {name: value for name, value in os.environ.items() if "HF_DATASETS" not in name}
    environment |= {"HF_HOME": str(tmp_path / "theirs"), "FEEDLAB_CACHE": str(tmp_path / "ours")}
    subprocess.run([sys.executable, "-c", lesson], env=environment, check=True)
    assert list(tmp_path.glob("ours/datasets/**/*.arrow"))
    assert not list(tmp_path.glob("theirs/datasets/**/*"))
    assert not list(tmp_path.glob("ours/scratch*"))


def test_a_folder_that_is_not_found_is_named_in_full(tmp_path, monkeypatch):
    def not_on_the_hub(*arguments, **options):
        raise FileNotFoundError("no such dataset")

    monkeypatch.setattr(datasets, "load_dataset", not_on_the_hub)
    monkeypatch.setattr(datasets, "load_dataset_builder", not_on_the_hub)
    monkeypatch.chdir(tmp_path)
    for source in ("pets", "data/pets", Path("data/pets"), "my data/new/pets"):
        where = f"no folder {re.escape(str(Path.cwd() / source))}.*a notebook's"
        with pytest.raises(FileNotFoundError, match=where):
            feedlab.load(source)
    with pytest.warns(UserWarning, match=re.escape(str(Path.cwd() / "data/pets"))):
        assert feedlab.hub_layout("data/pets") == "data/pets"


def test_a_hub_dataset_with_other_names_for_its_labels_and_splits(monkeypatch):
    two = datasets.ClassLabel(names=["a", "b"])
    features = datasets.Features(image=datasets.Image(), labels=two, coarse=two)
    rows = datasets.Dataset.from_dict({"image": [JPEG], "labels": [0], "coarse": [1]}, features)
    splits = datasets.DatasetDict(train=rows, valid=rows, extra=rows)
    builder = SimpleNamespace(info=rows.info)
    with monkeypatch.context() as hub:
        hub.setattr(datasets, "load_dataset", lambda *_, **__: splits)
        hub.setattr(datasets, "load_dataset_builder", lambda *_, **__: builder)
        loaded, _, notes = load("owner/set")
        with pytest.warns(UserWarning, match="no column `label`") as caught:
            feedlab.hub_layout("owner/set")
        lines = advised(str(caught[0].message))
        copies = [feedlab.hub_layout("owner/set", **options) for options in lines.values()]
        with pytest.raises(ValueError, match=r"\['split'\] are for a folder of loose files"):
            feedlab.load("owner/set", split=str)
    assert loaded.report.counts == dict.fromkeys(["train", "validation"], {"a": 1, "b": 0})  # noqa: RUF024
    assert "not loaded: ['extra']" in loaded.report.splits
    assert advised(notes) == lines
    assert [datasets.load_dataset(copy)["train"]["label"][:] for copy in copies] == [[0], [1]]


@pytest.mark.parametrize("beside_its_path", [False, True])
@pytest.mark.parametrize(
    ("column", "content"), [("image", JPEG), ("audio", tone())], ids=["image", "audio"]
)
def test_parquet_that_pandas_wrote_is_decoded(column, content, beside_its_path, tmp_path):
    cell = {"bytes": content, "path": "1"} if beside_its_path else content
    for split, labels in [("train", ["b", "a"]), ("test", ["b", None])]:
        pd.DataFrame({"data": [cell] * 2, "label": labels}).to_parquet(
            tmp_path / f"{split}.parquet"
        )
    loaded = feedlab.load(tmp_path)
    assert loaded.report.counts == {"train": {"a": 1, "b": 1}, "test": {"a": 0, "b": 1}}
    assert loaded["test"]["label"][:] == [1, -1]
    value = loaded["train"][0][column]
    assert value.size == (32, 24) if column == "image" else len(feedlab.read_audio(value)) == 16000


def test_a_stored_number_is_not_made_into_classes_in_silence(tmp_path):
    pd.DataFrame({"image": [JPEG] * 30, "price": range(30)}).to_parquet(tmp_path / "train.parquet")
    (options,) = advised(said(tmp_path, label_column="price")).values()
    assert feedlab.load(tmp_path, **options)["train"]["price"][:] == list(range(30))


@pytest.mark.parametrize("function", [feedlab.load, feedlab.hub_layout])
@pytest.mark.parametrize("number", [errno.ENOSPC, errno.EROFS])
def test_a_failed_write_to_the_cache_is_explained(function, number, tmp_path, monkeypatch):
    def full(path, content):
        raise OSError(number, os.strerror(number), str(path))

    make(tmp_path, ["1.jpg"])
    monkeypatch.setattr(Path, "write_bytes", full)
    with pytest.raises(OSError, match=r"(is full|cannot be written to).*FEEDLAB_CACHE"):
        function(tmp_path)


@pytest.mark.skipif(os.name != "posix" or os.geteuid() == 0, reason="permissions do not bind here")
def test_a_read_only_cache_is_explained(tmp_path, monkeypatch):
    (tmp_path / "cache").mkdir(mode=0o555)
    monkeypatch.setenv("FEEDLAB_CACHE", str(tmp_path / "cache"))
    folder = make(tmp_path / "set", ["1.jpg"])
    for function, source in [
        (feedlab.load, folder),
        (feedlab.load, "sky"),
        (feedlab.sample_path, "galaxies"),
    ]:
        with pytest.raises(OSError, match=r"cannot be written to.*FEEDLAB_CACHE"):
            function(source)
