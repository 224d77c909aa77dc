import cProfile
import csv
import gzip
import io
import pstats
import re

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from feedlab.loading.notes import Notes
from feedlab.loading.options import Options
from feedlab.loading.tables import formats
from feedlab.loading.tables.file_index import FileIndex
from feedlab.loading.tables.rows import read_rows
from public_layouts import CLIP, LAYOUTS
from sample_files import JPEG, advised, load, make, placed, said

FILES = ["photos/été 1.jpg", "photos/2.jpg"]
RIGHT = {FILES[0]: ["train", "pêche, blanche"], FILES[1]: ["train", "<b>$x$</b>"]}


@given(
    separator=st.sampled_from(",;\t|"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig"]),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    titles=st.lists(
        st.sampled_from([[], ["Image"], ["My photos, 2024", ""], ["sep=;"]]), max_size=3
    ),
    headings=st.sampled_from(
        [["file_name", "label"], [" File Name", "CLASS "], ["image", "Category"]]
    ),
    spell=st.sampled_from(
        [str, str.upper, lambda p: p.replace("/", "\\"), "./{}".format, lambda p: p[7:-4]]
    ),
    margins=st.tuples(st.integers(0, 1), st.integers(0, 2)),
    backwards=st.booleans(),
    name=st.sampled_from(["metadata.csv", "Metadata.TSV", "labels.csv", "metadata.txt"]),
)
def test_a_table_gives_one_result_however_it_is_saved(
    tmp_path_factory,
    separator,
    encoding,
    line_end,
    quoting,
    titles,
    headings,
    spell,
    margins,
    backwards,
    name,
):
    text = io.StringIO()
    rows = [headings, *([spell(path), RIGHT[path][1]] for path in FILES), ["", ""]]
    rows = [[""] * margins[0] + row[:: -1 if backwards else 1] + [""] * margins[1] for row in rows]
    writer = csv.writer(text, delimiter=separator, lineterminator=line_end, quoting=quoting)
    writer.writerows([*titles, *rows[:2], [], *rows[2:]])
    folder = make(
        make(tmp_path_factory.mktemp("table"), FILES), {name: text.getvalue().encode(encoding)}
    )
    loaded, left_out, notes = load(folder)
    assert (placed(loaded, folder), left_out) == (RIGHT, {})
    assert loaded["train"].column_names == ["image", "label"]
    assert notes == ""


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
@pytest.mark.parametrize("name", ["metadata.csv", "labels.csv"])
def test_another_encoding_is_an_error_and_its_remedy_works(encoding, name, tmp_path):
    text = pd.DataFrame({"file": FILES, "label": [RIGHT[path][1] for path in FILES]}).to_csv()
    message = said(make(make(tmp_path, FILES), {name: text.encode(encoding)}))
    assert message.startswith(f'{name} is not in UTF-8. Save it as "CSV UTF-8"')
    line = re.search(r"table=.*\)", message)[0].replace("cp1252", encoding)
    assert placed(load(tmp_path, **eval(f"dict({line})", {"pandas": pd}))[0], tmp_path) == RIGHT


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_an_unrelated_file_in_another_encoding_stops_nothing(encoding, tmp_path):
    others = dict.fromkeys(["notes.txt", "costs.csv"], 'été,"prix\n1,2 €'.encode(encoding))
    loaded, left_out, notes = load(make(make(tmp_path, ["a/x.jpg", "b/y.jpg"]), others))
    assert (loaded.report.counts, left_out, notes) == ({"train": {"a": 1, "b": 1}}, {}, "")


@pytest.mark.parametrize(
    "tables",
    [
        {"metadata.csv": "file_name,label,split\nx/1.jpg,a,Train\ny/1.jpg,b,VAL"},
        {
            "train.csv": "file,label\nx/1.jpg,a",
            "val.csv": "file,label\ny/1.jpg,b",
            "credits.csv": "file,by\nx/1.jpg,c",
        },
        {"meta/all.csv": "slice_file_name,target,category,Set\nx/1.jpg,0,a,train\ny/1.jpg,1,b,val"},
        {"train_labels.csv": "file,label\nx/1.jpg,a", "val_labels.csv": "file,label\ny/1.jpg,b"},
        {
            "metadata.jsonl": '{"file_name": "x/1.jpg", "label": "a"}\n{"file_name": "y/1.jpg", "label": "b", "split": "dev"}'
        },
    ],
)
def test_a_table_can_state_the_splits(tables, tmp_path):
    make(make(tmp_path, ["x/1.jpg", "y/1.jpg"]), tables)
    assert placed(load(tmp_path)[0], tmp_path) == {
        "x/1.jpg": ["train", "a"],
        "y/1.jpg": ["validation", "b"],
    }


def test_each_split_folder_can_have_its_own_table_with_further_columns(tmp_path):
    for split, label in [("train", "a"), ("test", "b")]:
        make(
            make(tmp_path / split, ["1.jpg"]),
            {"metadata.csv": f"file_name;label;My Note\n1.jpg;{label};1,5"},
        )
    loaded, _, _ = load(tmp_path)
    assert placed(loaded, tmp_path) == {"train/1.jpg": ["train", "a"], "test/1.jpg": ["test", "b"]}
    assert loaded["test"]["my_note"][:] == ["1,5"]


def test_numbers_and_missing_values_as_spreadsheets_write_them(tmp_path):
    cells = ["2", "2.0", "2,0", "1.0E+01", "２", "007", "#N/A", "NaN"]
    table = "file;label\n" + "".join(f"{n}.jpg;{cell}\n" for n, cell in enumerate(cells))
    make(make(tmp_path, [f"{n}.jpg" for n in range(8)]), {"metadata.csv": table})
    loaded, left_out, _ = load(tmp_path)
    assert [label for _, label in placed(loaded, tmp_path).values()] == [
        "2",
        "2",
        "2",
        "10",
        "2",
        "007",
    ]
    assert list(left_out) == ["6.jpg", "7.jpg"]


def test_other_tables_do_not_override_class_folders_in_silence(tmp_path):
    make(tmp_path, ["cat/one.jpg", "dog/two.jpg"])
    wrong = "file,label\ncat/one.jpg,dog\ndog/two.jpg,cat"
    make(
        tmp_path,
        {
            "predictions.csv": wrong,
            "classes.csv": "id,label\n0,cat",
            "testing_list.txt": "cat/one.jpg",
        },
    )
    loaded, _, notes = load(tmp_path)
    assert placed(loaded, tmp_path)["cat/one.jpg"] == ["train", "cat"]
    assert notes.startswith("testing_list.txt seems to describe these files")
    assert "lie in another class's folder" in load(make(tmp_path, {"metadata.csv": wrong}))[2]


def test_a_splits_table_never_labels_another_splits_file(tmp_path):
    make(
        make(tmp_path, ["train/1.jpg", "test/2.jpg"]),
        {"train/metadata.csv": "file,label\n1.jpg,a\n2.jpg,b"},
    )
    assert placed(load(tmp_path)[0], tmp_path) == {"train/1.jpg": ["train", "a"]}


def test_files_that_are_missing_unlisted_or_unlabelled_are_named(tmp_path):
    make(
        make(tmp_path, ["1.jpg", "2.jpg", "3.jpg"]),
        {"metadata.csv": "file_name,label\n1.jpg,a\n1.jpg,a\n2.jpg\n9.jpg,b"},
    )
    loaded, left_out, _ = load(tmp_path)
    assert list(placed(loaded, tmp_path)) == ["1.jpg"]
    assert "no class" in left_out["2.jpg"]
    assert "not listed" in left_out["3.jpg"]
    assert "no such file, though metadata.csv, line 5" in left_out["9.jpg"]


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("", "no row of headings"),
        ("a/1.jpg,cat", "no row of headings"),
        ("file_name,label\na/1.jpg,cat, big", "line 2 has more cells"),
        ('file_name,label\na/1.jpg,"cat\nb/1.jpg,dog', "line 2 has a quotation mark"),
        ("file_name,label\na/1.jpg,cat\na/1.jpg,dog", "line 3 lists 'a/1.jpg' again"),
        ("file_name,label,Label\na/1.jpg,cat,dog", "two columns called 'label'"),
        ("file_name,class,category\na/1.jpg,cat,pet\nb/1.jpg,dog,pet", "could be the label"),
        ("file_name,label\n1.jpg,cat", r"could be any of \['a/1.jpg', 'b/1.jpg'\]"),
        ("file_name,label,split\na/1.jpg,cat,fold 3", "'fold 3' is no split"),
        ("file_name,label\n../outside.jpg,cat", "leads outside the folder"),
        ("file_name,label\na\\..\\..\\outside.jpg,cat", "leads outside the folder"),
        ("file_name,label\n{outside},cat", "leads outside the folder"),
        ("file_name,label\nC:\\photos\\1.jpg,cat", "leads outside the folder"),
        ("file_name,label\nlink.jpg,cat", "outside the folder, through a link"),
    ],
)
def test_an_ambiguous_table_names_the_cause(table, cause, tmp_path):
    make(tmp_path, ["outside.jpg", "set/a/1.jpg", "set/b/1.jpg"])
    (tmp_path / "set/link.jpg").symlink_to(tmp_path / "outside.jpg")
    make(tmp_path, {"set/metadata.csv": table.format(outside=tmp_path / "outside.jpg")})
    with pytest.raises(ValueError, match=cause):
        load(tmp_path / "set")


def test_a_compressed_table_is_not_taken_for_another_encoding(tmp_path):
    make(make(tmp_path, ["1.jpg"]), {"rows.csv.gz": gzip.compress(b"file_name,label\n1.jpg,a")})
    with pytest.raises(ValueError, match="Unpack it"):
        load(tmp_path, table="rows.csv.gz")


ROWS = [f"{n}.jpg" for n in range(4)]


def sentences_of(folder, table):
    loaded, left_out, notes = load(make(make(folder, ROWS), {"metadata.tsv": table}))
    assert (left_out, notes) == ({}, "")
    return loaded["train"]["sentence"][:]


@pytest.mark.parametrize("mark", "\t|")
@pytest.mark.parametrize(
    "sentences",
    [
        ['"Stop," she said.', '"Why not?"', "It rained.", 'A ""doubled"" one'],
        ['"One"', '"Two, three"', "Four", '"Five"'],
        ['"Opened", and "left', "between", 'closed"', '5" of snow'],
        ['"Opened', "between", 'closed"', "NA"],
        ["pe\u0302che", "zero\u200bwidth", "007", "2.0"],
    ],
)
def test_between_tabs_or_bars_a_sentence_comes_out_as_it_was_given(mark, sentences, tmp_path):
    rows = [("path", "sentence"), *zip(ROWS, sentences, strict=True)]
    assert sentences_of(tmp_path, "\n".join(map(mark.join, rows))) == sentences


@pytest.mark.parametrize("mark", "\t,;")
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_the_quotes_that_pandas_adds_are_removed(mark, quoting, tmp_path):
    sentences = ['"Stop," she said.', '"Why not?"', "two\nlines", "plain; simple, clear"]
    frame = pd.DataFrame({"path": ROWS, "sentence": sentences})
    assert sentences_of(tmp_path, frame.to_csv(sep=mark, quoting=quoting)) == sentences


@pytest.mark.parametrize(
    "cells", [('"Stop," she said.', "x"), ('"Open', "x"), ('"Open', 'shut"'), ('"Open', "x" * 140_000)],
    ids=["inside", "open", "closed by another row", "long"],
)  # fmt: skip
def test_between_commas_a_stray_quote_is_an_error_that_names_its_line(cells, tmp_path):
    table = "path,sentence\n0.jpg,Fine\n1.jpg,{}\n2.jpg,{}\n".format(*cells)
    with pytest.raises(ValueError, match="line 3 has a quotation mark"):
        sentences_of(tmp_path, table)


@pytest.mark.parametrize(
    ("home", "namesakes", "name"),
    [
        ("train", "test", "train.csv"),
        ("train", "test", "trainLabels.csv"),
        ("train", "unlabelled", "train.csv"),
        ("train/all", "test", "train/labels.csv"),
        ("images", "test", "train.csv"),
        ("images", "masks", "labels.csv"),
        ("cars_train", "cars_test", "train.csv"),
        (".", "old", "labels.csv"),
    ],
)
@pytest.mark.parametrize("others", [[1], [1, 2], range(1, 9)], ids=["one", "some", "more"])
@pytest.mark.parametrize("cell", ["{}", "{}.jpg"])
def test_a_namesake_never_stands_in_for_a_missing_file(
    home, namesakes, name, others, cell, tmp_path
):
    make(
        tmp_path,
        [*(f"{home}/{n}.jpg" for n in (2, 3, 4)), *(f"{namesakes}/{n}.jpg" for n in others)],
    )
    table = "id,label\n" + "".join(f"{cell.format(n)},c{n % 2}\n" for n in (1, 2, 3, 4))
    loaded, left_out, _ = load(make(tmp_path, {name: table}))
    right = {f"{home}/{n}.jpg".removeprefix("./"): ["train", f"c{n % 2}"] for n in (2, 3, 4)}
    assert placed(loaded, tmp_path) == right
    assert f"no such file, though {name}, line 2" in left_out[cell.format(1)]


def test_names_that_fit_two_folders_are_an_error_with_a_line_for_each(tmp_path):
    make(tmp_path, ["new/2.jpg", "new/3.jpg", "old/1.jpg", "old/2.jpg"])
    message = said(make(tmp_path, {"metadata.csv": "id,label\n1,a\n2,b\n3,a"}))
    assert [list(placed(load(tmp_path, **o)[0], tmp_path)) for o in advised(message).values()] == [
        ["new/2.jpg", "new/3.jpg"],
        ["old/1.jpg", "old/2.jpg"],
    ]


def test_validation_rows_do_not_choose_between_train_and_another_folder(tmp_path):
    make(tmp_path, ["train/1.jpg", "train/2.jpg", "extra/2.jpg"])
    message = said(make(tmp_path, {"train.csv": "id,label\n1,a", "val.csv": "id,label\n2,a"}))
    loaded, _, _ = load(tmp_path, **advised(message)["ignore='/extra'"])
    assert placed(loaded, tmp_path)["train/2.jpg"] == ["validation", "a"]


def test_a_file_with_its_own_row_is_not_also_another_spelling(tmp_path):
    make(tmp_path, ["01.jpg", "2.jpg", "02.jpg", "A.jpg"])
    table = "file,label\n1,x\n01,a\n2,b\n02,c\na.jpg,y\nA.jpg,d"
    loaded, left_out, _ = load(make(tmp_path, {"metadata.csv": table}))
    labels = {path: label for path, (_, label) in placed(loaded, tmp_path).items()}
    assert labels == {"01.jpg": "a", "2.jpg": "b", "02.jpg": "c", "A.jpg": "d"}
    assert list(left_out) == ["1", "a.jpg"]


def test_the_clips_that_common_voice_puts_in_no_split_are_left_out_by_name(tmp_path):
    layout = LAYOUTS["Common Voice"]
    others = {f"{name}.tsv": f"path\tsentence\n{name}.mp3\tHi" for name in ("other", "invalidated")}
    clips = {f"clips/{name}.mp3": CLIP for name in ("other", "invalidated")}
    loaded, left_out, notes = load(make(layout.write(tmp_path), others | clips))
    assert (placed(loaded, tmp_path), set(left_out), notes) == (layout.right, set(clips), "")


@pytest.mark.parametrize("heading", ["split", "Set"])
def test_blank_splits_are_named_and_can_be_filled(heading, tmp_path):
    table = f"file,label,{heading}\n0.jpg,a,train\n1.jpg,a,test\n2.jpg,a,\n3.jpg,a, "
    message = said(make(make(tmp_path, ROWS), {"metadata.csv": table}))
    assert "2 row(s), first metadata.csv, line 4, leave the split blank" in message
    results = [load(tmp_path, **options) for options in advised(message).values()]
    assert [(loaded.num_rows, notes) for loaded, _, notes in results] == [
        ({"train": 3, "test": 1}, ""),
        ({"train": 1, "test": 3}, ""),
    ]


@pytest.mark.parametrize("bad", ['{"file_name": "1.jpg",}', "[1, 2]", "null", "1.jpg,a"])
def test_a_bad_line_of_jsonl_is_named(bad, tmp_path):
    make(make(tmp_path, ROWS), {"metadata.jsonl": f'{{"file_name": "0.jpg"}}\n\n{bad}\n'})
    with pytest.raises(ValueError, match=r"metadata\.jsonl, line 3 is no"):
        load(tmp_path)


def test_measures_that_happen_to_name_files_are_no_rivals_and_ids_may_be_floats(tmp_path):
    table = "image_id,label,weight\n0.0,a,1.5\n1.0,b,2\n2.0,a,3\n3.0,b,0\n"
    loaded, left_out, notes = load(make(make(tmp_path, ROWS), {"labels.csv": table}))
    assert (loaded["train"]["label"][:], left_out, notes) == ([0, 1, 0, 1], {}, "")


def test_tables_that_disagree_offer_to_go_on_without_either(tmp_path):
    tables = {"all.csv": "file,label\n0.jpg,b", "train.csv": "file,label\n0.jpg,a\n1.jpg,b"}
    make(make(tmp_path, ROWS[:3]), tables | {"test.csv": "file,label\n2.jpg,a"})
    _, options = advised(said(tmp_path)).values()
    assert load(tmp_path, **options)[0].report.counts == {
        "train": {"a": 1, "b": 1},
        "test": {"a": 1, "b": 0},
    }


def test_a_table_is_found_though_only_its_last_files_are_here(tmp_path):
    table = "id,label\n" + "".join(f"h{n:030},{n % 2}\n" for n in range(2500))
    make(make(tmp_path, [f"h{n:030}.jpg" for n in (2498, 2499)]), {"labels.csv": table})
    assert load(tmp_path)[0].report.counts == {"train": {"0": 1, "1": 1}}


@pytest.mark.parametrize("headings", ["time,value", "id,label", "file,label"])
def test_only_the_start_of_a_large_unrelated_table_is_read(headings, tmp_path, monkeypatch):
    make(tmp_path, ["cat/1.jpg", "dog/2.jpg"])
    with (tmp_path / "log.csv").open("w") as file:
        file.write(f"{headings}\n" + "".join(f"{n + 3},x\n" for n in range(20_000)))
        file.truncate(200_000_000)
    preview, sizes = formats.preview, []

    def counted(*arguments):
        sizes.append(len(text := preview(*arguments)))
        return text

    monkeypatch.setattr(formats, "preview", counted)
    loaded, _, notes = load(tmp_path)
    assert (loaded.report.counts, notes) == ({"train": {"cat": 1, "dog": 1}}, "")
    assert 0 < sum(sizes) < 200_000


@pytest.mark.parametrize(
    ("file", "cell"),
    [
        ("train/cat.{n}.jpg", "cat.{n}.jpg"),
        ("train/cat.{n}.jpg", "CAT.{n}"),
        ("videos/{n}/frame.jpg", "{n}/frame"),
    ],
)
def test_matching_a_table_takes_steps_in_proportion_to_its_rows(file, cell, tmp_path):
    def calls(count):
        paths = [file.format(n=n) for n in range(count)]
        frame = pd.DataFrame({"file": [cell.format(n=n) for n in range(count)], "label": "a"})
        with cProfile.Profile() as profile:
            table, index = formats.from_frame(frame, "table"), FileIndex(tmp_path, paths)
            stated = read_rows([table], index, Options(), Notes())
        assert [row.path for row in stated.rows] == paths
        return pstats.Stats(profile).total_calls

    assert calls(1000) < 11 * calls(100)


def test_a_table_of_captions_needs_no_labels(tmp_path):
    table = "file_name,caption\na.jpg,A dog on grass.\nb.jpg,Two cats.\n"
    loaded, _, notes = load(make(tmp_path, {"a.jpg": JPEG, "b.jpg": JPEG, "metadata.csv": table}))
    assert (loaded["train"]["caption"][:], notes) == (["A dog on grass.", "Two cats."], "")
