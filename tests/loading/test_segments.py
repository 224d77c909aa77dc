"""Rows that are parts of long recordings."""

import json
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import soundfile
from datasets import Value

import feedlab
from feedlab.recipes import audio_formats
from sample_files import advised, encoded_by_ffmpeg, load, make, said, tone

TALKS = {"a.wav": tone(seconds=9), "b.wav": tone(seconds=4)}
RIGHT = {"start": [6, None, 0.5, 6], "end": [None, 2.5, 3, None], "text": ["w", "x", "y", "w"]}


def talks(folder, table, name="metadata.csv"):
    return make(folder, {**TALKS, name: table})


def cells(rows):
    return rows.remove_columns("audio")[:]


@pytest.mark.parametrize("headings", ["start;end", "Start Time;End_Time", "begin;stop", "offset;end", "onset;offset"])  # fmt: skip
def test_every_row_is_kept_in_the_tables_order(headings, tmp_path):
    table = f"file_name;{headings};text\na.wav;6;;w\nb.wav;;2,5;x\na.wav;0.5;3;y\na.wav;6;;w\n"
    loaded, left_out, notes = load(talks(tmp_path, table))
    rows = loaded["train"]
    assert (cells(rows), left_out, notes) == (RIGHT, {}, "")
    assert [clip["path"] for clip in rows["audio"]] == [str(tmp_path / f"{n}.wav") for n in "abaa"]


def test_a_frame_gives_the_same_rows(tmp_path):
    frame = pd.DataFrame({"file": ["a.wav", "b.wav", "a.wav", "a.wav"], **RIGHT})
    assert cells(load(make(tmp_path, TALKS), table=frame)[0]["train"]) == RIGHT


def test_times_are_floats_even_if_all_are_blank_or_a_file_is_unlisted(tmp_path):
    rows = load(talks(tmp_path, "file,start,end\nb.wav,1,"), keep_unlisted=True)[0]["train"]
    assert cells(rows) == {"start": [1, None], "end": [None, None]}
    assert rows.features["start"] == rows.features["end"] == Value("float64")


def test_a_nemo_manifest_gives_offsets_and_durations(tmp_path):
    records = [
        {"audio_filepath": str(tmp_path / "a.wav"), "offset": 2, "duration": 1.5, "text": "x"},
        {"audio_filepath": str(tmp_path / "a.wav"), "duration": 2, "text": "y"},
    ]
    talks(tmp_path, "\n".join(map(json.dumps, records)), "manifest.json")
    loaded, _, notes = load(tmp_path, table="manifest.json")
    assert (loaded["train"]["start"][:], loaded["train"]["end"][:], notes) == (
        [2, None],
        [3.5, 2],
        "",
    )


@pytest.mark.parametrize("heading", ["duration", "start_time"])
def test_a_lone_duration_or_time_of_day_is_an_ordinary_column(heading, tmp_path):
    rows = load(talks(tmp_path, f"file,{heading}\na.wav,930\nb.wav,1200"))[0]["train"]
    assert cells(rows) == {heading: ["930", "1200"]}


def test_with_images_start_and_end_are_ordinary_columns(tmp_path):
    make(make(tmp_path, ["1.jpg"]), {"metadata.csv": "file,start,end\n1.jpg,May,3"})
    assert load(tmp_path)[0]["train"].remove_columns("image")[0] == {"start": "May", "end": "3"}


def test_parts_of_one_file_have_their_own_labels_and_splits(tmp_path):
    rows = ["0,1,owl,train", "1,2,jay,train", "2,3,,train", "3,4,owl,test"]
    table = "file,start,end,label,split\n" + "".join(f"a.wav,{row}\n" for row in rows)
    loaded, left_out, _ = load(talks(tmp_path, table))
    assert cells(loaded["train"]) == {"label": [1, 0], "start": [0, 1], "end": [1, 2]}
    assert cells(loaded["test"]) == {"label": [1], "start": [3], "end": [4]}
    assert list(left_out) == ["a.wav (metadata.csv, line 4)", "b.wav"]


@pytest.mark.parametrize(
    ("times", "cause"),
    [
        ("soon,2", "'soon' is no number of seconds"),
        ("-1,2", "'-1' is no number"),
        ("1,inf", "'inf' is no number"),
        ("2,2", "it ends at 2, which is not after its start"),
        (",0", "it ends at 0, which is not after its start"),
        ("4,5", "it starts at 4, and b.wav lasts only 4 seconds"),
    ],
)
def test_a_bad_time_is_an_error_that_names_its_line(times, cause, tmp_path):
    with pytest.raises(ValueError, match=f"metadata.csv, line 3: {cause}"):
        load(talks(tmp_path, f"file,start,end\na.wav,4,5\nb.wav,{times}"))


def test_the_lines_for_milliseconds_and_for_whole_files_work(tmp_path):
    message = said(talks(tmp_path, "file,start,end\na.wav,1500,3000\nb.wav,500,"))
    assert [cells(load(tmp_path, **o)[0]["train"]) for o in advised(message).values()] == [
        {"start": [1.5, 0.5], "end": [3, None]},
        {"source_start": ["1500", "500"], "source_end": ["3000", None]},
    ]


def test_hub_layout_does_not_copy_a_recording_for_each_of_its_parts(tmp_path):
    talks(tmp_path, "file,start,end,text\na.wav,0,1,x\na.wav,1,2,y\nb.wav,0,1,z")
    with pytest.raises(ValueError, match="would hold its whole recording"):
        feedlab.hub_layout(tmp_path)


@pytest.mark.parametrize("name", ["talk.m4a", "talk.wav"])
def test_a_long_recording_is_never_in_memory_whole(name, tmp_path, monkeypatch):
    seconds, rate = 30, 48_000
    is_converted = name.endswith("m4a")
    content = (
        encoded_by_ffmpeg("mp4", "aac", seconds) if is_converted else tone(rate, seconds=seconds)
    )
    load(make(tmp_path / "warm", {name: TALKS["b.wav"]}))  # so that imports are not counted
    make(tmp_path / "long", {name: content})
    monkeypatch.setattr(audio_formats, "BLOCK", 2**14)
    tracemalloc.start()
    try:
        path = load(tmp_path / "long")[0]["train"][0]["audio"]["path"]
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    samples = feedlab.read_audio(content, rate).numpy()
    assert peak < samples.nbytes / 4
    assert np.array_equal(soundfile.read(path, dtype="float32")[0], samples)


def test_files_that_are_already_cut_keep_their_times_as_ordinary_columns(tmp_path):
    table = "file_name,start,end,class\na.wav,0,2,dog\nb.wav,58.5,60.5,car\nc.wav,0.5,2.5,dog\n"
    make(tmp_path, {"metadata.csv": table} | {f"{name}.wav": tone(seconds=2) for name in "abc"})
    rows = load(tmp_path)[0]["train"]
    assert rows.column_names == ["audio", "label", "source_start", "source_end"]


def test_an_end_in_milliseconds_is_refused(tmp_path):
    make(tmp_path, {"metadata.csv": "file_name,start,end,text\na.wav,0,900,yes\n", "a.wav": tone()})
    assert "line 2: it ends at 900, and a.wav lasts only 1 seconds" in said(tmp_path)


def test_sentences_are_not_cut_into_columns_at_their_spaces(tmp_path):
    make(tmp_path, {"a.wav": tone(), "b.wav": tone(), "x.trans.txt": "a HE HOPED\nb YES\n"})
    assert "different numbers of words" in said(tmp_path, table="x.trans.txt")
