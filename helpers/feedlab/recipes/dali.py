"""Read a TFRecord of JPEGs with NVIDIA DALI, which decodes on the GPU where there is one."""

import os
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from .images import TAG, Refused, is_deep, opened
from .pixels import MEAN, STD
from .ranks import rank_and_ranks
from .tf_example import decode, masked_crc

IMAGE, LABEL, ID = "image/encoded", "image/class/label", "image/id"
EDGES = [f"image/object/bbox/{edge}" for edge in ("xmin", "ymin", "xmax", "ymax")]


def to_pixel_values(encoded: Any, training: bool, device: str) -> Any:
    """For training, a random crop and a flip. Otherwise the centre, from a shorter side of 256."""
    from nvidia.dali import fn

    if training:
        image = fn.decoders.image_random_crop(encoded, device=device, random_area=(0.08, 1.0))
        image, mirror = fn.resize(image, size=(224, 224)), fn.random.coin_flip()
    else:
        image, mirror = fn.resize(fn.decoders.image(encoded, device=device), resize_shorter=256), 0
    scale = {"mean": [255 * m for m in MEAN], "std": [255 * s for s in STD]}
    return fn.crop_mirror_normalize(image, crop=(224, 224), mirror=mirror, **scale)


def dali_loader(
    path: str | os.PathLike[str],
    index_path: str | os.PathLike[str],
    batch_size: int,
    threads: int = 4,
    training: bool = False,
    max_boxes: int = 2,
    **reader: Any,
) -> "DaliLoader":
    """Batches of `pixel_values` and `labels`, from this rank's share of the records.

    A batch has `id` too if the records do. Without `training`, it also has their stored `boxes`,
    padded with -1 to at least `max_boxes`; 0 leaves them out. `reader` goes to DALI's reader.
    """
    from nvidia.dali import fn, pipeline_def
    from nvidia.dali.plugin.pytorch import DALIGenericIterator, LastBatchPolicy
    from nvidia.dali.tfrecord import FixedLenFeature, VarLenFeature, float32, int64, string

    # A random crop would leave the boxes behind.
    has_id, has_boxes = check_records(Path(path), Path(index_path), max_boxes > 0 and not training)
    features = {IMAGE: FixedLenFeature((), string, ""), LABEL: FixedLenFeature((), int64, -1)}
    features |= {ID: FixedLenFeature((), int64, -1)} if has_id else {}
    features |= {edge: VarLenFeature(float32, 0.0) for edge in EDGES if has_boxes}
    gpu = torch.cuda.current_device() if torch.cuda.is_available() else None
    rank, ranks = rank_and_ranks()
    sharding = {
        "shard_id": rank,
        "num_shards": ranks,
        "pad_last_batch": True,
        "stick_to_shard": True,
    }
    reader = {**sharding, "random_shuffle": training, **reader}

    @pipeline_def(batch_size=batch_size, num_threads=threads, device_id=gpu)
    def pipeline() -> tuple[Any, ...]:
        files = {"path": str(path), "index_path": str(index_path)}
        record = fn.readers.tfrecord(features=features, name="reader", **files, **reader)
        images = to_pixel_values(record[IMAGE], training, "cpu" if gpu is None else "mixed")
        outputs = [images, record[LABEL], *([record[ID]] if has_id else [])]
        if has_boxes:
            edges = [fn.pad(record[edge], shape=[max_boxes], fill_value=-1) for edge in EDGES]
            outputs.append(fn.stack(*edges, axis=1))
        return tuple(outputs)

    names = ["pixel_values", "labels", *["id"] * has_id, *["boxes"] * has_boxes]
    last = LastBatchPolicy.FILL if training else LastBatchPolicy.PARTIAL
    iterate = partial(DALIGenericIterator, reader_name="reader", last_batch_policy=last)
    return DaliLoader(lambda: iterate(pipeline(), names))


class DaliLoader:
    """Whole epochs of dicts. DALI's own iterator yields lists, and cannot leave an epoch early."""

    def __init__(self, new_iterator: Callable[[], Any]) -> None:
        self.new_iterator, self.ready = new_iterator, [new_iterator()]
        self.length = len(self.ready[0])

    def __len__(self) -> int:
        return self.length

    def __iter__(self) -> Iterator[dict[str, torch.Tensor]]:
        batches = self.ready.pop() if self.ready else self.new_iterator()
        for (batch,) in batches:
            yield batch
        self.ready.append(batches)


def check_records(path: Path, index_path: Path, wants_boxes: bool) -> tuple[bool, bool]:
    """Reads the file once, for what DALI gets wrong with no error. Are there ids, and boxes?"""
    places, features = np.loadtxt(index_path, np.int64, ndmin=2), Counter[str]()
    if not len(places) or places[-1].sum() != path.stat().st_size:
        raise ValueError(f"{index_path} does not end where {path} does. Index the file again.")
    with path.open("rb") as file:
        for number, (offset, size) in enumerate(places.tolist()):
            file.seek(offset)
            frame, name = file.read(size), f"record {number} of {path}"
            if masked_crc(payload := frame[12:-4]) != int.from_bytes(frame[-4:], "little"):
                raise ValueError(f"The checksum of {name} is wrong. Copy and index the file again.")
            record = decode(payload)
            if (
                len(record.get(IMAGE, ())) != 1
                or len(record.get(LABEL, ())) != 1
                or record[LABEL][0] < 0
            ):
                raise ValueError(
                    f"There must be one {IMAGE} and one {LABEL}, from 0 up, in {name}. DALI would "
                    "fill in garbage. Write the file again without such records."
                )
            _check_image({"bytes": record[IMAGE][0], "path": name})
            features.update(record.keys())
    if wants_boxes and 0 < features[EDGES[0]] < len(places):
        raise ValueError(f"Only some records of {path} have lists of boxes. Pass max_boxes=0.")
    return features[ID] == len(places), wants_boxes and features[EDGES[0]] > 0


def _check_image(source: dict[str, Any]) -> None:
    with opened(source) as image:
        is_jpeg = image.format in ("JPEG", "MPO")
        is_plain = image.format in ("PNG", "BMP") and not (
            is_deep(image) or image.has_transparency_data
        )
        if not (is_jpeg or (is_plain and image.getexif().get(TAG.Orientation, 1) == 1)):
            raise Refused(
                "DALI is trusted only with JPEGs, and with upright, opaque 8-bit PNGs and BMPs. "
                "Decode it with `read_image`, and write it again as one of those."
            )
