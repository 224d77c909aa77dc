import gzip
import hashlib
import json
import pickle
import struct
import tempfile
import tracemalloc
import zlib
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from feedlab import tfrecord
from feedlab.tfrecord import TFRecordError, framing

INPUTS = Path(__file__).parents[3] / "shared" / "inputs" / "tfrecord"
VALUES = [
    st.binary(max_size=40),
    st.integers(-(2**63), 2**63 - 1),
    st.floats(width=32, allow_nan=False),
]
FEATURES = st.dictionaries(
    st.text(max_size=8), st.one_of([st.lists(v, max_size=4) for v in VALUES]), max_size=3
)
each_compression = pytest.mark.parametrize("library", [gzip, zlib], ids=["gzip", "zlib"])
NUMBERED = [{"n": [n]} for n in range(10)]


@pytest.fixture
def path(tmp_path):
    tfrecord.write(tmp_path / "ten.tfrecord", NUMBERED)
    return tmp_path / "ten.tfrecord"


def read_until_error(path, **options):
    records = []
    try:
        for record in tfrecord.read(path, **options):
            records.append(record)
    except TFRecordError as error:
        return records, error
    return records, None


@given(st.lists(FEATURES, max_size=6), st.sampled_from(["a.tfrecord", "a.tfrecord.gz"]))
def test_what_is_written_is_read_back(records, name):
    with tempfile.TemporaryDirectory() as folder:
        assert tfrecord.write(Path(folder, name), iter(records)) == len(records)
        assert list(tfrecord.read(Path(folder, name))) == records


@given(st.lists(FEATURES, min_size=1, max_size=5), st.data(), st.booleans())
def test_any_damage_or_cut_is_blamed_on_its_record(records, data, cut):
    with tempfile.TemporaryDirectory() as folder:
        tfrecord.write(path := Path(folder, "a"), records)
        starts = np.loadtxt(tfrecord.index(path), dtype=int, ndmin=2)[:, 0]
        content = bytearray(path.read_bytes())
        place = data.draw(st.integers(0, len(content) - 1))
        content[place] ^= data.draw(st.integers(1, 255))
        path.write_bytes(content[:place] if cut else content)
        got, error = read_until_error(path)
    hit = int(np.searchsorted(starts, place, "right")) - 1
    assert got == records[:hit]
    if cut and place in starts:
        assert error is None  # the format cannot tell this from a shorter file
    else:
        assert f"record {hit}: " in str(error)
        assert ("truncated" if cut else "checksum") in str(error)


@each_compression
def test_damage_to_a_compressed_file_never_gives_a_wrong_record(path, library):
    content = library.compress(path.read_bytes())
    for place in range(len(content)):
        path.write_bytes(content[:place] + bytes([content[place] ^ 255]) + content[place + 1 :])
        got, error = read_until_error(path)
        assert got == NUMBERED[: len(got)]
        assert error or got == NUMBERED  # gzip's header has bytes that nothing verifies


@each_compression
def test_a_compressed_file_that_is_cut_anywhere_is_called_truncated(path, library):
    content = library.compress(path.read_bytes())
    for place in range(1, len(content)):
        path.write_bytes(content[:place])
        got, error = read_until_error(path)
        assert got == NUMBERED[: len(got)]
        assert "truncated" in error.cause


@pytest.mark.parametrize("level", [0, 1, 9])
@pytest.mark.parametrize("window", [9, 15])
def test_zlib_is_read_with_any_settings_and_sizes(path, level, window):
    rng = np.random.default_rng(0)
    large = [{"x": [make(size)]} for size in (0, 8192, 300_000) for make in (bytes, rng.bytes)]
    for records in ([], large):
        tfrecord.write(path, records)
        path.write_bytes(zlib.compress(path.read_bytes(), level, window))
        assert list(tfrecord.read(path)) == records


@each_compression
def test_compressed_files_can_be_joined(path, library):
    path.write_bytes(library.compress(path.read_bytes()) * 2)
    assert list(tfrecord.read(path)) == NUMBERED * 2


def test_scalars_text_and_arrays_are_stored_as_lists(tmp_path):
    record = {
        "text": "é",
        "flag": True,
        "view": memoryview(b"ab"),
        "half": np.float32(0.5),
        "ids": torch.arange(2),
        "mix": [1, 0.5],
    }
    tfrecord.write(tmp_path / "a", [record])
    wanted = {
        "text": ["é".encode()],
        "flag": [1],
        "view": [b"ab"],
        "half": [0.5],
        "ids": [0, 1],
        "mix": [1.0, 0.5],
    }
    assert list(tfrecord.read(tmp_path / "a")) == [wanted]


@each_compression
def test_compression_is_told_by_content_not_by_name(path, library):
    index = tfrecord.index(path)
    path.write_bytes(library.compress(path.read_bytes()))
    assert list(tfrecord.read(path)) == NUMBERED
    needs_offsets = rf"record 0.*{library.__name__}.*Decompress"
    with pytest.raises(TFRecordError, match=needs_offsets):
        tfrecord.index(path, path.with_name("another.idx"))
    with pytest.raises(TFRecordError, match=needs_offsets):
        next(tfrecord.read(path, index=index))
    assert set(path.parent.iterdir()) == {path, index}


def starting_with(mark):
    """A record whose length, and so a file's first bytes, is this mark."""
    length = int.from_bytes(mark, "little")
    framed = len(tfrecord.encode({"x": bytes(length)})) - length
    return {"x": [bytes(length - framed)]}


@pytest.mark.parametrize("mark", [b"\x1f\x8b", b"\x78\x01", b"\x78\x9c", b"\x78\xda", b"\x18\x19"])
def test_a_plain_file_that_starts_like_a_compressed_one_is_plain(path, mark):
    tfrecord.write(path, [starting_with(mark)])
    assert path.read_bytes().startswith(mark)
    assert list(tfrecord.read(path)) == [starting_with(mark)]
    assert list(tfrecord.read(path, index=tfrecord.index(path))) == [starting_with(mark)]


def test_damage_that_looks_like_zlibs_mark_is_still_blamed_on_the_length(path):
    path.write_bytes(b"\x78\x9c" + path.read_bytes()[2:])
    assert "the checksum of its length field" in read_until_error(path)[1].cause


@pytest.mark.parametrize(("length", "cause"), [(2**62, "claims"), (2**31 - 1, "truncated")])
def test_an_absurd_length_reserves_no_memory(path, length, cause):
    field = struct.pack("<Q", length)
    path.write_bytes(path.read_bytes() + field + struct.pack("<I", framing.masked_crc(field)))
    tracemalloc.start()
    _, error = read_until_error(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (error.record, cause in error.cause, peak < 50e6) == (10, True, True)
    assert str(pickle.loads(pickle.dumps(error))) == str(error)


def test_a_payload_of_another_kind_is_named(path):
    path.write_bytes(framing.frame(b"\xff plain text"))
    assert "record 0: the payload is not a tf.train.Example" in str(read_until_error(path)[1])


def test_memory_does_not_grow_with_the_file(tmp_path):
    tracemalloc.start()
    tfrecord.write(tmp_path / "a", ({"x": bytes(10_000)} for _ in range(3000)))
    count = sum(1 for _ in tfrecord.read(tmp_path / "a", index=tfrecord.index(tmp_path / "a")))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (count, peak < 1e6) == (3000, True)


@each_compression
def test_memory_does_not_grow_with_what_a_compressed_file_holds(path, library):
    tfrecord.write(path, ({"x": bytes(10_000)} for _ in range(1000)))
    path.write_bytes(library.compress(path.read_bytes()))
    tracemalloc.start()
    count = sum(1 for _ in tfrecord.read(path))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (count, peak < 1e6) == (1000, True)


@pytest.mark.parametrize("num_shards", [1, 3, 12])
def test_shards_cover_every_record_once(path, num_shards):
    options = {"index": tfrecord.index(path), "num_shards": num_shards}
    shards = [tfrecord.read(path, shard=shard, **options) for shard in range(num_shards)]
    assert [record for shard in shards for record in shard] == NUMBERED


@pytest.mark.parametrize(
    "records",
    [
        NUMBERED * 2,
        NUMBERED[:5],
        [{"n": [300]}, {"n": []}, *NUMBERED],
        [{"n": b""}, {"n": b"ab"}, *NUMBERED[2:]],
    ],
    ids=["longer", "shorter", "shifted", "rearranged"],
)
def test_an_outdated_index_is_refused(path, records):
    index = tfrecord.index(path)
    tfrecord.write(path, records)
    with pytest.raises(TFRecordError, match=r"record \d+: the index .* is outdated"):
        list(tfrecord.read(path, index=index))


@pytest.mark.parametrize(
    "bad", [{"x": None}, {"x": [[1]]}, {"x": 2**70}, {"x": [1, "a"]}, {1: 1}, 5]
)
def test_a_failed_write_names_the_record_and_changes_nothing(path, bad):
    with pytest.raises(TFRecordError, match=r"record 1: .*Nothing was written"):
        tfrecord.write(path, [{"x": 1}, bad])
    assert list(tfrecord.read(path)) == NUMBERED
    assert list(path.parent.iterdir()) == [path]


def test_an_interrupted_write_leaves_no_file(tmp_path):
    def interrupted():
        yield {"x": 1}
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        tfrecord.write(tmp_path / "a.gz", interrupted())
    assert not list(tmp_path.iterdir())


def test_misuse_is_explained(path):
    with pytest.raises(ValueError, match="overwrite"):
        tfrecord.index(path, path)
    with pytest.raises(ValueError, match="needs an index"):
        next(tfrecord.read(path, num_shards=2))
    with pytest.raises(TFRecordError, match="not an offset and a size"):
        next(tfrecord.read(path, index=path))
    with pytest.raises(FileNotFoundError, match="Make it first"):
        tfrecord.write(path.parent / "absent" / "a", [])


@pytest.mark.skipif(not INPUTS.is_dir(), reason="the files written by TensorFlow are not here")
def test_files_written_by_tensorflow(tmp_path):
    expected = json.loads((INPUTS / "expected.json").read_text())
    for name, facts in expected["files"].items():
        records, error = read_until_error(INPUTS / name)
        assert len(records) == facts["readable"]
        assert (error and error.record) == facts["bad_record"]
        assert error is None or facts["damage"] in error.cause
        for got, wanted in zip(records, expected["records"], strict=False):
            assert hashlib.sha256(got["image/encoded"][0]).hexdigest() == wanted["sha256"]
            assert got.get("image/class/label", [None]) == [wanted["label"]]
            for edge, values in wanted["bbox"].items():
                assert got.get(f"image/object/bbox/{edge}", []) == values
    ours = tfrecord.index(INPUTS / "plain.tfrecord", tmp_path / "idx")
    assert ours.read_bytes() == (INPUTS / "plain.idx").read_bytes()
