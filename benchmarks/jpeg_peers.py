"""Other libraries' ways from JPEG files to normalised batches. Each returns an epoch function.

Where a library can decode at reduced size, as lesson 06's recipe does, it is allowed to.
"""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch

from feedlab.base.machine import usable_cores
from feedlab.recipes import Normalise

Epoch = Callable[[], Iterable[torch.Tensor]]
BATCH, SIDE, CORES = 32, 224, usable_cores()
MEAN = 255 * torch.tensor([0.485, 0.456, 0.406]).reshape(3, 1, 1)
STD = 255 * torch.tensor([0.229, 0.224, 0.225]).reshape(3, 1, 1)
NORMALISE = Normalise()


def normalise(pixels: torch.Tensor) -> torch.Tensor:
    return NORMALISE({"pixels": pixels})["pixel_values"]


def in_batches(files: list[str]) -> list[list[str]]:
    return [files[start : start + BATCH] for start in range(0, len(files), BATCH)]


def dali(files: list[str]) -> Epoch:
    from nvidia.dali import fn, pipeline_def, types
    from nvidia.dali.plugin.pytorch import DALIGenericIterator, LastBatchPolicy

    @pipeline_def(batch_size=BATCH, num_threads=CORES, device_id=None)
    def pipeline() -> object:
        jpegs, _ = fn.readers.file(files=files, name="reader", pad_last_batch=True)
        images = fn.decoders.image(jpegs, use_fast_idct=True)
        images = fn.resize(images, size=[SIDE, SIDE], interp_type=types.INTERP_CUBIC)
        return fn.crop_mirror_normalize(
            images, mean=MEAN.flatten().tolist(), std=STD.flatten().tolist()
        )

    last = LastBatchPolicy.PARTIAL
    loader = DALIGenericIterator(pipeline(), ["x"], reader_name="reader", last_batch_policy=last)
    return lambda: (batch["x"] for (batch,) in loader)


def spdl(files: list[str]) -> Epoch:
    import spdl.io
    from spdl.pipeline import PipelineBuilder

    half_size = spdl.io.decode_config(decoder_options={"lowres": "1"})
    scale = spdl.io.get_video_filter_desc(
        scale_width=SIDE, scale_height=SIDE, scale_mode=None, pix_fmt="rgb24"
    )

    def load(names: list[str]) -> torch.Tensor:
        options = {"decode_config": half_size, "filter_desc": scale}
        return spdl.io.to_torch(spdl.io.load_image_batch(names, width=None, height=None, **options))

    load(files[:1])  # fails here, and not in a thread, if there is no FFmpeg

    def epoch() -> Iterator[torch.Tensor]:
        steps = PipelineBuilder().add_source(in_batches(files))
        pipeline = (
            steps.pipe(load, concurrency=CORES, output_order="input")
            .add_sink(2)
            .build(num_threads=CORES)
        )
        with pipeline.auto_stop():
            yield from (normalise(batch.permute(0, 3, 1, 2)) for batch in pipeline)

    return epoch


def tf_data(files: list[str]) -> Epoch:
    import tensorflow as tf

    def load(name: object) -> object:
        image = tf.io.decode_jpeg(tf.io.read_file(name), 3, ratio=2, dct_method="INTEGER_FAST")
        return tf.image.resize(image, [SIDE, SIDE])  # bilinear: its bicubic is much slower

    batches = (
        tf.data.Dataset.from_tensor_slices(files)
        .map(load, tf.data.AUTOTUNE)
        .batch(BATCH)
        .prefetch(2)
    )
    return lambda: (
        torch.from_dlpack(batch).permute(0, 3, 1, 2).sub_(MEAN).div_(STD) for batch in batches
    )


def torchcodec(files: list[str]) -> Epoch:
    from torch.nn.functional import interpolate
    from torchcodec.decoders import decode_jpeg

    def load(name: str) -> torch.Tensor:
        return interpolate(decode_jpeg(name)[None], SIDE, mode="bicubic", antialias=True)

    pool = ThreadPoolExecutor(CORES)
    return lambda: (
        normalise(torch.cat(list(pool.map(load, names)))) for names in in_batches(files)
    )


def opencv(files: list[str]) -> Epoch:
    import cv2

    cv2.setNumThreads(0)  # the pool has a thread for each core

    def load(name: str) -> torch.Tensor:
        image = cv2.resize(cv2.imread(name, cv2.IMREAD_REDUCED_COLOR_2), (SIDE, SIDE))
        return torch.from_numpy(cv2.cvtColor(image, cv2.COLOR_BGR2RGB))

    pool = ThreadPoolExecutor(CORES)
    return lambda: (
        normalise(torch.stack(list(pool.map(load, names))).permute(0, 3, 1, 2))
        for names in in_batches(files)
    )


def litdata(pixels: Iterable[torch.Tensor], folder: Path) -> Callable[[bool], Epoch]:
    """Pre-decoded uint8 images in LitData's own format. Takes whether to shuffle."""
    from litdata import StreamingDataLoader, StreamingDataset
    from litdata.streaming import Cache

    cache = Cache(str(folder), chunk_bytes="64MB")
    for number, image in enumerate(pixels):
        cache[number] = image
    cache.done()
    cache.merge()

    def epochs(shuffle: bool) -> Epoch:
        loader = StreamingDataLoader(
            StreamingDataset(str(folder), shuffle=shuffle), batch_size=BATCH
        )
        return lambda: map(normalise, loader)

    return epochs


FROM_FILES = {
    "DALI": dali,
    "SPDL": spdl,
    "tf.data": tf_data,
    "torchcodec": torchcodec,
    "OpenCV": opencv,
}
