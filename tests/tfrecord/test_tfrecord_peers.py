"""Our files in TensorFlow and DALI, and TensorFlow's in ours, all in one process."""

import subprocess
import sys
from pathlib import Path

import pytest

from feedlab import recipes, tfrecord
from pretend_ranks import on_ranks
from sample_files import JPEG
from sample_records import write_photos

needs_tensorflow, needs_dali = pytest.mark.extra("tensorflow"), pytest.mark.extra("nvidia.dali")
pytestmark = pytest.mark.slow
XMIN = "image/object/bbox/xmin"


@pytest.fixture
def photos(tmp_path):
    return write_photos(tmp_path / "photos.tfrecord", 21)


@needs_tensorflow
@pytest.mark.parametrize(("name", "compression"), [("a.tfrecord", ""), ("a.gz", "GZIP")])
def test_tensorflow_reads_our_files_and_we_read_its(photos, tmp_path, name, compression):
    import tensorflow as tf

    records = list(tfrecord.read(photos[0]))
    tfrecord.write(tmp_path / name, records)
    wanted = {
        "image/encoded": tf.io.FixedLenFeature((), tf.string),
        "absent": tf.io.FixedLenFeature((), tf.int64, -1),
        XMIN: tf.io.VarLenFeature(tf.float32),
    }
    payloads = list(tf.data.TFRecordDataset(str(tmp_path / name), compression).as_numpy_iterator())
    with tf.io.TFRecordWriter(str(tmp_path / "theirs"), compression) as writer:
        for payload, record in zip(payloads, records, strict=True):
            parsed = tf.io.parse_single_example(payload, wanted)
            assert parsed["image/encoded"].numpy() == record["image/encoded"][0]
            assert (parsed[XMIN].values.numpy().tolist(), parsed["absent"]) == (record[XMIN], -1)
            writer.write(tf.train.Example.FromString(payload).SerializeToString())
    assert list(tfrecord.read(tmp_path / "theirs")) == records


@needs_tensorflow
@pytest.mark.parametrize("count", [0, 21])
@pytest.mark.parametrize("level", [None, 0, 9])
def test_we_read_what_tensorflow_compresses_with_zlib(photos, tmp_path, level, count):
    import tensorflow as tf

    records = list(tfrecord.read(photos[0]))[:count]
    options = tf.io.TFRecordOptions("ZLIB", compression_level=level)
    with tf.io.TFRecordWriter(str(tmp_path / "theirs"), options) as writer:
        for number, record in enumerate(records):
            writer.write(tfrecord.encode(record))
            if number == 3:
                writer.flush()
    assert list(tfrecord.read(tmp_path / "theirs")) == records
    with pytest.raises(tfrecord.TFRecordError, match="compressed with zlib"):
        tfrecord.index(tmp_path / "theirs")


@needs_dali
def test_our_index_equals_dalis_byte_for_byte(photos, tmp_path):
    tool = Path(sys.executable).with_name("tfrecord2idx")
    subprocess.run([sys.executable, tool, photos[0], tmp_path / "theirs"], check=True)
    assert photos[1].read_bytes() == (tmp_path / "theirs").read_bytes()


@needs_dali
@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize(("ranks", "batch_size"), [(1, 8), (2, 4), (2, 5), (3, 7), (4, 2)])
def test_the_recipe_delivers_each_record_once_an_epoch(photos, ranks, batch_size, shuffle):
    make = recipes.dali_loader
    options = {"num_shards": ranks, "random_shuffle": shuffle}
    loaders = [make(*photos, batch_size, 1, shard_id=rank, **options) for rank in range(ranks)]
    for _ in range(3):
        ids = [i for loader in loaders for batch in loader for i in batch["id"].tolist()]
        assert sorted(ids) == list(range(21))


@needs_dali
@pytest.mark.parametrize(("ranks", "batch_size"), [(2, 5), (4, 5)])
def test_in_training_the_ranks_step_together_and_miss_nothing(photos, ranks, batch_size):
    make, options = recipes.dali_loader, {"training": True, "num_shards": ranks}
    loaders = [make(*photos, batch_size, 1, shard_id=rank, **options) for rank in range(ranks)]
    for _ in range(3):
        shards = [[i for batch in loader for i in batch["id"].tolist()] for loader in loaders]
        assert len({len(ids) for ids in shards}) == 1
        assert set().union(*shards) == set(range(21))


@needs_dali
def test_the_recipe_keeps_labels_and_boxes_with_their_records(photos):
    (batch,), records = recipes.dali_loader(*photos, 21), list(tfrecord.read(photos[0]))
    assert {len(record[XMIN]) for record in records} == {0, 1, 2}
    assert batch["labels"].tolist() == [record["image/class/label"][0] for record in records]
    assert batch["boxes"][:, :, 0].tolist() == [[*record[XMIN], -1, -1][:2] for record in records]


@needs_dali
def test_dali_trusts_an_old_index_and_a_wrong_checksum_as_the_lesson_says(photos, monkeypatch):
    path, index = photos
    content = bytearray(path.read_bytes())
    content[-1] ^= 1
    for changed, cause in [
        (content, "checksum of record 20"),
        (content * 2, "Index the file again"),
    ]:
        path.write_bytes(changed)
        with pytest.raises(ValueError, match=cause):
            recipes.dali_loader(path, index, 8)
    monkeypatch.setattr("feedlab.recipes.dali.check_records", lambda *_: (True, True))
    assert sum(len(batch["id"]) for batch in recipes.dali_loader(path, index, 8)) == 21


@needs_dali
@pytest.mark.parametrize("label", [{}, {"image/class/label": -1}, {"image/class/label": [1, 2]}])
def test_the_recipe_refuses_a_record_without_one_label(tmp_path, label):
    good = {"image/encoded": JPEG, "image/class/label": 3}
    tfrecord.write(path := tmp_path / "a.tfrecord", [good, good, {"image/encoded": JPEG, **label}])
    with pytest.raises(ValueError, match=r"one image/class/label.*record 2 of .*a\.tfrecord"):
        recipes.dali_loader(path, tfrecord.index(path), 2)


@needs_dali
def test_only_training_crops_at_random_and_it_leaves_the_boxes_out(photos, tmp_path):
    tfrecord.write(path := tmp_path / "copies.tfrecord", [next(tfrecord.read(photos[0]))] * 8)
    (random,), (centre,) = (
        recipes.dali_loader(path, tfrecord.index(path), 8, 1, t) for t in (True, False)
    )
    assert [len(batch["pixel_values"].unique(dim=0)) for batch in (random, centre)] == [8, 1]
    assert ("boxes" in random, "boxes" in centre) == (False, True)


@needs_dali
def test_the_recipe_takes_the_share_of_its_rank(photos):
    shares = on_ranks(
        2, lambda: [i for b in recipes.dali_loader(*photos, 4) for i in b["id"].tolist()]
    )
    assert sorted(shares[0] + shares[1]) == list(range(21))


@needs_dali
def test_an_epoch_is_whole_after_a_look_or_a_measurement(photos):
    loader = recipes.dali_loader(*photos, 4, 1)
    for look in (lambda: next(iter(loader)), lambda: recipes.loader_headroom(loader, len, 2)):
        look()
        assert [i for batch in loader for i in batch["id"].tolist()] == list(range(21))
