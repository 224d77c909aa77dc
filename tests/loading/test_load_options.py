"""What the user tells `load` is obeyed, and the report says what happened."""

import pickle
from pathlib import Path

import datasets
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import feedlab
from feedlab.loading.report import LoadReport
from public_layouts import LAYOUTS
from sample_files import JPEG, advised, load, make, placed, said, tone

FILES = ["x/1.jpg", "x/2.jpg", "y/3.jpg"]
AWKWARD = ["NA", "nan", "#N/A", "Swan", "swan", "2.0", "2", " a", "cat|dog", "train", "<b>"]
FOLDERS = ["", "train/", "val/", "dev/", "masks/", "images/", "cat/", "cat/cat/", "test/dog/"]


@settings(max_examples=25)
@given(
    st.lists(
        st.tuples(
            st.sampled_from(FOLDERS),
            st.sampled_from(AWKWARD),
            st.sampled_from(["train", "validation", "test", None]),
        ),
        max_size=6,
    )
)
def test_functions_and_frames_are_obeyed_whatever_the_folders_suggest(tmp_path_factory, rows):
    told = {f"{where}{n}.jpg": [split, label] for n, (where, label, split) in enumerate(rows)}
    told["first.jpg"] = ["train", "NA"]
    right = {path: place for path, place in told.items() if place[0]}
    folder = make(make(tmp_path_factory.mktemp("told"), list(told)), {"metadata.csv": "broken"})

    def lookup(part):
        return lambda path: told[path.relative_to(folder.resolve()).as_posix()][part]

    loaded, left_out, _ = load(folder, split=lookup(0), label=lookup(1))
    assert (placed(loaded, folder), left_out) == (right, {})
    frame = pd.DataFrame(
        [(path, *place) for path, place in right.items()], columns=["f", "split", "c"]
    )
    loaded, left_out, _ = load(folder, table=frame, file_column="f", label_column="c")
    assert (placed(loaded, folder), set(left_out)) == (right, set(told) - set(right))
    for split, counts in loaded.report.counts.items():
        assert counts == {
            name: list(right.values()).count([split, name])
            for name in loaded[split].features["label"].names
        }


@pytest.mark.parametrize(
    "spell",
    [
        lambda folder, path: path,
        lambda folder, path: int(Path(path).stem),
        lambda folder, path: folder / path,
        lambda folder, path: Path(folder.name, path),
        lambda folder, path: folder.parent / "link" / path,
    ],
    ids=["below the folder", "a number", "absolute", "from the working folder", "through a link"],
)
def test_a_frame_names_files_as_python_does_and_keeps_its_types(spell, tmp_path, monkeypatch):
    folder = make(tmp_path / "set", FILES)
    (tmp_path / "link").symlink_to(folder)
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame(
        {
            "Photo": [spell(folder, path) for path in FILES],
            "Kind": [10, 9, np.nan],
            "Price": [1.5, None, 2],
            "Tags": [["a", "b"], [], ["c"]],
            "mixed": [1, "b", None],
        }
    )
    before = frame.copy()
    loaded, left_out, notes = load(folder, table=frame, label_column="Kind")
    assert placed(loaded, folder) == {"x/1.jpg": ["train", "10"], "x/2.jpg": ["train", "9"]}
    assert (list(left_out), notes, frame.equals(before)) == (["y/3.jpg"], "", True)
    assert loaded["train"].remove_columns("image")[:] == {
        "label": [1, 0],
        "Price": [1.5, None],
        "Tags": [["a", "b"], []],
        "mixed": ["1", "b"],
    }


def test_a_frame_with_no_headings_or_with_its_files_in_the_index(tmp_path):
    right = {path: ["train", path[2]] for path in FILES}
    make(tmp_path, FILES)
    frame = pd.DataFrame([(path[2], path) for path in FILES])
    assert placed(load(tmp_path, table=frame, file_column=1, label_column=0)[0], tmp_path) == right
    series = frame.rename(columns={1: "file"}).set_index("file")[0].rename("label")
    assert placed(load(tmp_path, table=series)[0], tmp_path) == right


def test_a_table_may_lie_outside_the_folder_or_be_parquet(tmp_path, monkeypatch):
    folder, frame = (
        make(tmp_path / "set", FILES),
        pd.DataFrame({"file": FILES, "label": list("aab")}),
    )
    right = {path: ["train", label] for path, label in frame.to_numpy()}
    frame.to_csv(tmp_path / "labels.csv")
    monkeypatch.chdir(tmp_path)
    assert placed(load(folder, table=Path("labels.csv"))[0], folder) == right
    frame.to_parquet(folder / "metadata.parquet")
    options = next(iter(advised(said(folder)).values()))
    assert placed(load(folder, **options)[0], folder) == right


def test_label_column_alone_finds_its_table_and_the_unlabelled_split(tmp_path):
    layout = LAYOUTS["a Kaggle competition"]
    loaded, left_out, notes = load(layout.write(tmp_path), label_column="Species")
    assert (placed(loaded, tmp_path), left_out, notes) == (layout.right, {}, "")


def test_a_found_table_does_not_limit_a_function_and_a_given_one_does(tmp_path):
    make(make(tmp_path, FILES), {"metadata.csv": "file,label,split\nx/1.jpg,x,test"})

    def split(path):
        return "val" if path.stem == "1" else "train"

    assert load(tmp_path, split=split)[0].report.counts == {
        "train": {"x": 1, "y": 1},
        "validation": {"x": 1, "y": 0},
    }
    loaded, left_out, _ = load(tmp_path, split=split, table="metadata.csv")
    assert (loaded.num_rows, list(left_out)) == ({"validation": 1}, FILES[1:])


def test_keep_unlisted_false_leaves_out_even_a_whole_split(tmp_path):
    make(
        make(tmp_path, ["train/a/1.jpg", "train/b/2.jpg", "val/3.jpg"]),
        {"val/metadata.csv": "file,label\n3.jpg,a"},
    )
    assert load(tmp_path)[0].num_rows == {"train": 2, "validation": 1}
    assert load(tmp_path, keep_unlisted=False)[0].num_rows == {"validation": 1}


def test_split_chooses_between_images_and_clips_and_hides_what_it_drops(tmp_path):
    make(make(tmp_path, FILES), {"x/1.wav": tone(), "x/cut.jpg": JPEG[:99], "notes.md": "Hi"})
    chosen = {".wav": "train", ".jpg": None}
    loaded, left_out, _ = load(tmp_path, split=lambda path: chosen[path.suffix])
    assert (placed(loaded, tmp_path), left_out) == ({"x/1.wav": ["train", "x"]}, {})


def test_ignore_takes_names_and_patterns_and_says_when_one_is_idle(tmp_path):
    make(tmp_path, [*FILES, "old/4.jpg", "x/old/5.jpg", "y/6_small.jpg"])
    loaded, left_out, notes = load(tmp_path, ignore=["/old", "*_small.jpg", "Y"])
    assert (sorted(placed(loaded, tmp_path)), left_out) == (sorted([*FILES, "x/old/5.jpg"]), {})
    assert "matches ignore=['Y']" in notes


@pytest.mark.parametrize(
    ("options", "error", "cause"),
    [
        ({"split": "train"}, TypeError, r"load\(...\)\['test'\]"),
        ({"label": "species"}, TypeError, "pass label_column"),
        ({"label": str, "label_column": 0}, ValueError, "only one"),
        ({"table": {"file": []}}, TypeError, "must be a pandas DataFrame"),
        ({"table": "nowhere.csv"}, FileNotFoundError, "It was looked for in"),
        ({"table": "x/1.jpg"}, ValueError, "x/1.jpg"),
        ({"label_column": "specie"}, ValueError, r"columns are \['file', 'species'\]"),
        ({"table": "seen.csv", "file_column": 7}, ValueError, "file_column=7 is not in seen.csv"),
        ({"table": [], "label_column": "species"}, ValueError, "label_column needs a table"),
        ({"edit_table": lambda rows: None, "table": "seen.csv"}, TypeError, "result of edit_table"),
        ({"split": lambda path: "fold 1"}, ValueError, "gave 'fold 1' for x/1.jpg"),
        ({"split": lambda path: None}, FileNotFoundError, "function `split` must give"),
        ({"label": lambda path: ["a", "b"]}, ValueError, "label_column=False"),
        ({"label": lambda path: {}[path.name]}, KeyError, "function `label`, for the file .*1.jpg"),
    ],
)
def test_a_bad_option_is_explained(options, error, cause, tmp_path):
    make(make(tmp_path, FILES), {"seen.csv": "file,species\nx/1.jpg,a"})
    with pytest.raises(error, match=cause):
        load(tmp_path, **options)


def test_numbers_are_doubted_even_when_they_were_asked_for(tmp_path):
    names = [f"{n:02}.jpg" for n in range(30)]
    frame = pd.DataFrame({"file": names, "price": np.arange(30) + 0.5})
    message = said(make(tmp_path, names), table=frame, label_column="price")
    (options,) = advised(message).values()
    assert load(tmp_path, table=frame, **options)[0]["train"]["price"][:] == list(frame["price"])


def test_the_report_names_the_sources_and_goes_with_the_dataset(tmp_path):
    folder = make(tmp_path / "set", [*FILES, "y/4.jpg"])
    make(
        folder, {"metadata.csv": "file,class,set\nx/1.jpg,a,train\nx/2.jpg,b,train\ny/3.jpg,,test"}
    )
    loaded = load(folder)[0]
    assert repr(loaded.report).splitlines() == [
        f"Files:    3 image(s) in {folder}, all named in the column 'file' of metadata.csv",
        "Labels:   the column 'class' of metadata.csv",
        "Splits:   the column 'set' of metadata.csv",
        "train:    2 rows: 'a' 1, 'b' 1",
        "test:     1 row, with no labels",
        "Left out: 1 file(s), with the reasons in .left_out",
    ]
    assert pickle.loads(pickle.dumps(loaded)).report == loaded.report
    assert repr(loaded) == repr(datasets.DatasetDict(loaded))
    loaded.map(lambda row: {"one": 1}).save_to_disk(tmp_path / "mapped")
    loaded.save_to_disk(tmp_path / "saved")
    assert datasets.load_from_disk(tmp_path / "saved").num_rows == loaded.report.rows


def test_the_report_stays_short_with_a_thousand_classes():
    counts = {f"class {n}" * (1 + n % 9): 1 + n for n in range(1000)}
    report = LoadReport("f", "l", "s", {"train": 500_501}, {"train": counts})
    assert repr(report).splitlines()[3:] == [
        "train:  500,501 rows in 1,000 classes, from 'class 0' 1 to 'class 999' 1,000; 1 with no label"
    ]


def test_a_warning_points_at_the_callers_line(tmp_path):
    make(tmp_path, {"1.jpg": JPEG, "2.jpg": b""})
    for function in (feedlab.load, feedlab.hub_layout):
        with pytest.warns(feedlab.LeftOutWarning) as caught:
            function(tmp_path)
        assert caught[0].filename == __file__


def test_hub_layout_packs_what_the_options_say(tmp_path):
    make(tmp_path, FILES)
    for label, names in [(None, ["x", "y"]), (lambda path: path.stem, ["1", "2", "3"])]:
        packed = datasets.load_dataset(feedlab.hub_layout(tmp_path, label=label))
        assert packed["train"].features["label"].names == names
