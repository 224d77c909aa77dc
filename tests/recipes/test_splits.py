"""Folders and tables, as the scripts and `describe` read them."""

import json
from collections import Counter
from pathlib import Path

import datasets
import pandas as pd
import pytest
import torch

import feedlab
import tiny_models
from feedlab import recipes
from sample_files import INPUTS, JPEG, make, needs_inputs, tone

ROWS = [("a.jpg", "cat"), ("b c.jpg", "dog"), ("é.jpg", "cat")]
FLAT = {name: JPEG for name, _ in ROWS}
WANTED = {name: ["train", label] for name, label in ROWS}


def placed(folder, **options):
    return {
        Path(row["image"]["path"]).relative_to(folder.resolve()).as_posix(): [
            split,
            rows.features["label"].names[row["label"]] if row["label"] >= 0 else "",
        ]
        for split, rows in recipes.load_splits(folder, **options).items()
        for row in rows
    }


def lines(headings, row, end="\n"):
    return end.join([headings, *(row.format(*cells) for cells in ROWS)]) + end


@pytest.mark.parametrize(
    "paths",
    [
        {"bus/1.jpg": ["train", "bus"], "train/1.jpg": ["train", "train"], "test tube/1.JPG": ["train", "test tube"]},
        {"Train/a/1.jpg": ["train", "a"], "Train/b/1.jpg": ["train", "b"], "Val/b/1.jpg": ["validation", "b"]},
        {"train/a/1.jpg": ["train", "a"], "train/test/1.jpg": ["train", "test"], "test/1.jpg": ["test", ""]},
        {"train/train/1.jpg": ["train", "train"], "train/bus/1.jpg": ["train", "bus"], "val/train/1.jpg": ["validation", "train"]},
        {"seg_train/a/1.jpg": ["train", "a"], "TestSet/b/1.jpg": ["test", "b"]},
        {"a [1]/1.jpg": ["train", "a [1]"], "b/1.jpg": ["train", "b"]},
    ],
)  # fmt: skip
def test_class_folders_and_split_folders_are_told_apart(tmp_path, paths):
    clutter = [
        ".DS_Store",
        "__MACOSX/a/1.jpg",
        "b/._1.jpg",
        "b/.ipynb_checkpoints/1.jpg",
        "notes.txt",
    ]
    assert placed(make(tmp_path / "mes données [1]", [*paths, *clutter])) == paths


@pytest.mark.parametrize(
    "table",
    [
        lines("file_name,label", "{},{}"),
        "\ufeff" + lines("File Name;Class", "{};{}", "\r\n"),
        lines("Label\tPath", "{1}\t{0}"),
        lines("My photographs,\n\nimage,category", '"{}","{}"') + ",\n\n",
        lines(",id,filename,label", "0,7,{},{}"),
        lines("file, label", ".\\{}, {} "),
        lines("id,label", "{},{}").replace(".jpg", ""),
        lines("file,label", "{},{}").replace(".jpg", ".JPG"),
        lines("file,label", "C:\\Users\\me\\{},{}"),
    ],
)
def test_a_table_as_people_save_it_reads_like_a_clean_one(tmp_path, table):
    assert placed(make(tmp_path, {**FLAT, "labels.csv": table})) == WANTED


def test_a_competitions_tables_each_name_the_files_of_their_own_folder(tmp_path):
    tables = {
        "train.csv": "id,label\n1,a\n2,b\n",
        "test.csv": "id\n1\n",
        "sample_submission.csv": "id,label\n1,a\n",
    }
    make(
        tmp_path,
        {
            **dict.fromkeys(["train/1.png", "train/2.png", "test/1.png", "test/2.png"], JPEG),
            **tables,
        },
    )
    assert placed(tmp_path) == {
        "train/1.png": ["train", "a"],
        "train/2.png": ["train", "b"],
        "test/1.png": ["test", ""],
    }
    (tmp_path / "train/2.png").unlink()
    with pytest.raises(FileNotFoundError, match="such as '2'"):
        placed(tmp_path)


def test_a_table_may_give_the_splits_and_have_other_headings(tmp_path):
    make(tmp_path, {**FLAT, "x.csv": "Foto,Art,Split\na.jpg,cat,Train\nb c.jpg,dog,VAL\n"})
    found = placed(tmp_path, file_column="foto", label_column="Art")
    assert found == {"a.jpg": ["train", "cat"], "b c.jpg": ["validation", "dog"]}


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({**FLAT, "x.csv": lines("Foto,label", "{},{}")}, "`file_column`"),
        ({**FLAT, "x.csv": lines("file,species", "{},{}")}, r"species.*`label_column`"),
        ({**FLAT, "x.csv": lines("file,class,label", "{},{},0")}, "`label_column`"),
        ({**FLAT, "x.csv": lines("file,label", "{},{}").encode("cp1252")}, "CSV UTF-8"),
        ({**FLAT, "x.csv": lines("file,text", "{},well, {}")}, "line 2.*quotation marks"),
        ({**FLAT, "x.csv": 'file,text\na.jpg,"so\nb c.jpg,he said"\n'}, "quotation marks"),
        ({**FLAT, "x.csv": "file,label\na.jpg,cat\na.jpg,dog\n"}, r"listed twice.*a\.jpg"),
        ({**FLAT, "x.csv": "file,label\na.jpg,cat\nb c.jpg,Cat\n"}, "differ only in case"),
        ({**FLAT, "x.csv": "file,label\na.jpg,cat\ngone.jpg,dog\n"}, "such as 'gone.jpg'"),
        ({**FLAT, "x.csv": "file,label,split\na.jpg,cat,3\n"}, "the split '3'"),
        ({**FLAT, "x.csv": "", "y.csv": ""}, "Name the `table`"),
        ({"x/1.jpg": JPEG, "y/1.jpg": JPEG, "x.csv": "file,label\n1.jpg,a\n"}, "fit each of"),
        ({"train/a/1.jpg": JPEG, "extra/a/1.jpg": JPEG}, "beside"),
        ({"batch 1/1.jpg": JPEG, "batch 2/2.jpg": JPEG, "meta/x.csv": ""}, r"x\.csv hold the labels"),
        ({"train/a/1.jpg": JPEG, "val/a/2.jpg": JPEG, "labels.xlsx": ""}, r"labels\.xlsx hold the labels"),
        ({"cat/train/1.jpg": JPEG, "cat/test/1.jpg": JPEG}, "'cat' or 'test'.*table=False"),
        ({"cat/1.jpg": JPEG, "dog/2.jpg": JPEG, "x.csv": "file,label\ncat/1.jpg,cat\ncat/2.jpg,cat\n"}, "such as 'cat/2.jpg'"),
        ({"day1/a.jpg": JPEG, "x.csv": "file,label\nday2/a.jpg,cat\n"}, "such as 'day2/a.jpg'"),
        ({**FLAT, "x.csv": "file,label\na.jpg,cat\nb c.jpg,#N/A\n"}, "missing one.*`names`"),
        ({**FLAT, "x.csv": "file,label\na.jpg,cat\nb c.jpg,dog\né.jpg,cat|dog\n"}, "several labels"),
        ({**FLAT, "x.csv": "a.jpg|cat\n"}, "row of headings"),
        ({"notes.txt": ""}, "no images"),
    ],
)  # fmt: skip
def test_what_is_ambiguous_is_refused_with_its_cause(tmp_path, files, cause):
    with pytest.raises((ValueError, FileNotFoundError), match=cause):
        recipes.load_splits(make(tmp_path, files))


def test_a_tsv_keeps_the_quotation_marks_of_its_sentences(tmp_path):
    table = 'client_id\tpath\tsentence\nx\t1.mp3\t"No," she said\nx\t2.mp3\t"Yes\n'
    make(
        tmp_path,
        {"clips/1.mp3": tone(), "clips/2.mp3": tone(), "train.tsv": table, "other.tsv": ""},
    )
    assert recipes.load_splits(tmp_path)["train"]["text"][:] == ['"No," she said', '"Yes']


@needs_inputs
def test_real_folders(capsys):
    for name, facts in json.loads((INPUTS / "folders/expected.json").read_text("utf-8")).items():
        found = placed(INPUTS / "folders" / name)
        assert {f: place for f, place in found.items() if f not in facts["skipped"]} == facts[
            "files"
        ], name
        recipes.describe(INPUTS / "folders" / name)
        said = capsys.readouterr().out
        assert all(file in said for file in facts["skipped"])
        assert ("unreadable" in said) == bool(facts["skipped"])
        assert all(f"{split}: " in said for split in facts["counts"])


def test_describe_counts_every_class_and_names_what_cannot_be_read(tmp_path, capsys):
    make(tmp_path, {"bus/1.jpg": JPEG, "train/1.jpg": JPEG, "train/2.jpg": JPEG[:700]})
    recipes.describe(tmp_path)
    said = capsys.readouterr().out
    assert all(
        part in said
        for part in ["train: 3 rows", "[('bus', 1), ('train', 2)]", "{'RGB': 2}", "2.jpg"]
    )
    with pytest.raises(ValueError, match=r"(?s)1 file.*2\.jpg"):
        recipes.check_files(recipes.load_splits(tmp_path)["train"])


def test_a_fifth_of_each_class_is_held_out_where_there_is_no_split_for_it(tmp_path):
    photographs = sorted(feedlab.sample_path("sky").glob("train/*/*"))
    for name, photograph in zip("a" * 20 + "bbc", photographs, strict=False):
        make(tmp_path, {f"{name}/{photograph.name}": photograph.read_bytes()})
    train, held_out = recipes.train_and_validation(recipes.load_splits(tmp_path))
    assert (Counter(train["label"][:]), Counter(held_out["label"][:])) == (
        {0: 16, 1: 1, 2: 1},
        {0: 4, 1: 1},
    )
    assert len({row["image"]["path"] for row in [*train, *held_out]}) == 23


@pytest.mark.parametrize(
    ("paths", "cause"),
    [
        (["all/1.jpg", "all/2.jpg"], "only class"),
        (["1.jpg", "2.jpg"], "no label"),
        (["train/a/1.jpg", "train/b/1.jpg", "val/c/1.jpg"], r"has the classes \['c'\]"),
        (["a/1.jpg", "b/1.jpg"], "too few"),
    ],
)
def test_what_cannot_be_trained_on_is_refused(tmp_path, paths, cause):
    with pytest.raises(ValueError, match=cause):
        recipes.train_and_validation(recipes.load_splits(make(tmp_path, paths)))


@pytest.mark.slow
def test_saved_splits_that_number_their_classes_differently_are_matched_by_name(tmp_path):
    def split(names):
        images = [
            torch.full((32, 32, 3), {"dark": 0, "light": 255}[name]).byte().numpy()
            for name in names * 4
        ]
        features = datasets.Features(img=datasets.Image(), labels=datasets.ClassLabel(names=names))
        return datasets.Dataset.from_dict({"img": images, "labels": [0, 1] * 4}, features)

    saved = datasets.DatasetDict(train=split(["dark", "light"]), test=split(["light", "dark"]))
    saved.save_to_disk(tmp_path / "saved")
    train, test = recipes.train_and_validation(recipes.load_splits(tmp_path / "saved"))
    tiny_models.resnet(tmp_path / "model")
    embedder = recipes.Embedder(str(tmp_path / "model"))
    head, (embeddings, labels) = recipes.fit_head(*embedder(train), classes=2), embedder(test)
    assert head(embeddings).argmax(1).tolist() == labels.tolist() == [1, 0] * 4


@pytest.mark.parametrize(
    ("name", "columns"), [("fashion", {"image", "label"}), ("prompts", {"audio", "text"})]
)
def test_a_folder_in_the_hubs_layout_is_read(name, columns):
    assert {
        *map(frozenset, recipes.load_splits(feedlab.sample_path(name)).column_names.values())
    } == {frozenset(columns)}


@pytest.mark.parametrize(
    ("heading", "values"),
    [
        ("Set", ["train", "val"]),
        ("Usage", ["Training", "Validation"]),
        ("is_valid", ["False", "True"]),
    ],
)
def test_a_split_is_found_under_other_headings(tmp_path, heading, values):
    make(
        tmp_path,
        {
            **FLAT,
            "x.csv": f"file,label,{heading}\na.jpg,train,{values[0]}\né.jpg,test,{values[1]}\n",
        },
    )
    assert placed(tmp_path) == {"a.jpg": ["train", "train"], "é.jpg": ["validation", "test"]}


def test_a_column_that_was_named_is_never_ignored(tmp_path):
    make(tmp_path, ["batch 1/1.jpg", "batch 2/2.jpg"])
    with pytest.raises(ValueError, match="column was named"):
        recipes.load_splits(tmp_path, label_column="species")
    make(tmp_path, {"x.csv": "file,label\n1.jpg,a\n"})
    with pytest.raises(ValueError, match="no column 'lable'"):
        recipes.load_splits(tmp_path, label_column="lable")
    assert recipes.load_splits(tmp_path, text_column="label")["train"].column_names == [
        "text",
        "image",
    ]


def test_table_false_takes_the_classes_from_the_top_folders(tmp_path):
    make(tmp_path, {"a/day 1/1.jpg": JPEG, "b/1.jpg": JPEG, "credits.csv": "file,author\n"})
    assert placed(tmp_path, table=False) == {
        "a/day 1/1.jpg": ["train", "a"],
        "b/1.jpg": ["train", "b"],
    }


def test_what_pandas_writes_reads_back(tmp_path):
    rows = pd.DataFrame(
        {"label": [10, 2, None], "text": ['say "no"', '"yes"', "so"]}, index=list(FLAT)
    )
    rows.to_csv(make(tmp_path, FLAT) / "x.tsv", sep="\t")
    read = recipes.load_splits(tmp_path, file_column="")["train"]
    assert (read.features["label"].names, read["label"][:], read["text"][:]) == (
        ["2", "10"],
        [1, 0, -1],
        list(rows.text),
    )
    named = recipes.load_splits(tmp_path, file_column="", names=list("abcdefghijk"))["train"]
    assert named["label"][:] == [10, 2, -1]


def test_a_table_with_no_rows_is_refused_only_if_it_is_the_training_split(tmp_path):
    rows = "path\tlabel\n" + "".join(f"{name}\t{label}\n" for name, label in ROWS)
    make(tmp_path, {**FLAT, "train.tsv": rows, "dev.tsv": "path\tlabel\n"})
    assert placed(tmp_path) == WANTED
    with pytest.raises(ValueError, match=r"dev\.tsv has no rows"):
        placed(tmp_path, table="dev.tsv")
    make(tmp_path, {"dev.tsv": rows, "train.tsv": "path\tlabel\n"})
    with pytest.raises(ValueError, match=r"train\.tsv has no rows"):
        placed(tmp_path)


def test_a_json_manifest_is_not_read_as_csv(tmp_path):
    make(tmp_path, {**FLAT, "rows.json": json.dumps({"file": "a.jpg", "label": "cat"})})
    with pytest.raises(ValueError, match="Only CSV and TSV"):
        placed(tmp_path, table="rows.json")
