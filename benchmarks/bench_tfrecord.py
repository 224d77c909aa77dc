"""Read and parse every record of a file, with large records and with small ones."""

import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import cycle, islice
from pathlib import Path

from harness import ROOT, Report, available, race

# Each rival returns the bytes of image and the sum of labels that it saw.
Totals = tuple[int, int]


def ours(path: str) -> Totals:
    from feedlab import tfrecord

    size = labels = 0
    for record in tfrecord.read(path):
        size, labels = size + len(record["image"][0]), labels + record["label"][0]
    return size, labels


def from_pypi(path: str) -> Totals:
    from tfrecord.reader import tfrecord_loader

    size = labels = 0
    for record in tfrecord_loader(path, None):
        size, labels = size + len(record["image"]), labels + int(record["label"][0])
    return size, labels


def in_its_own_process(path: str) -> Callable[[], Totals]:
    """PyPI's tfrecord cannot share a process with TensorFlow."""
    process = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    process.submit(from_pypi, path).result()
    return lambda: process.submit(from_pypi, path).result()


def tf_data(path: str) -> Callable[[], Totals]:
    import tensorflow as tf

    features = {
        "image": tf.io.FixedLenFeature((), tf.string),
        "label": tf.io.FixedLenFeature((), tf.int64),
        "xmin": tf.io.RaggedFeature(tf.float32),
    }
    records = tf.data.TFRecordDataset(path, buffer_size=2**20).batch(256)
    batches = records.map(
        partial(tf.io.parse_example, features=features), tf.data.AUTOTUNE
    ).prefetch(2)

    def read() -> Totals:
        size = labels = 0
        for batch in batches.as_numpy_iterator():
            size, labels = size + sum(map(len, batch["image"])), labels + int(batch["label"].sum())
        return size, labels

    return read


def measure(scratch: Path) -> Report:
    from feedlab import tfrecord

    photos = [file.read_bytes() for file in sorted(ROOT.glob("data/sky/*/*/*.jpg"))]
    results = {}
    for title, images, count in [
        ("10,000 photographs of 26 kB", photos, 10_000),
        ("60,000 images of 0.5 kB", [photo[:500] for photo in photos], 60_000),
    ]:
        path, numbered = str(scratch / f"{count}.tfrecord"), enumerate(islice(cycle(images), count))
        tfrecord.write(
            path, ({"image": x, "label": n % 10, "xmin": [0.5] * (1 + n % 3)} for n, x in numbered)
        )
        makers = {
            "tf.data": partial(tf_data, path),
            "PyPI's tfrecord (no checksums)": partial(in_its_own_process, path),
        }
        rivals = {**available(makers), "feedlab.tfrecord": partial(ours, path)}
        assert len({rival() for rival in rivals.values()}) == 1
        results |= race(f"TFRecord, {title}", rivals, 7)
    return results
