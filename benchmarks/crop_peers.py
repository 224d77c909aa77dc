"""Other libraries' ways to lesson 12's batches, each as its docs advise, on one thread.

All of them stop at uint8, as ours does, and leave the floats to the device.
"""

import random
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from PIL import Image
from torch.utils.data import DataLoader
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

from crop_pipelines import Job
from feedlab.recipes import choose_crop


def torchvision_v2(job: Job) -> DataLoader:
    from torchcodec.decoders import decode_jpeg  # torchvision's docs point to this decoder

    steps = [v2.RandomResizedCrop(job.size, job.scale, antialias=True), v2.RandomHorizontalFlip()]
    return DataLoader(ImageFolder(job.folder, v2.Compose(steps), loader=decode_jpeg), job.batch)


def timm(job: Job) -> DataLoader:
    from timm.data import ImageDataset, create_loader

    prefetcher = create_loader(
        ImageDataset(str(job.folder)),
        (3, job.size, job.size),
        job.batch,
        is_training=True,
        scale=job.scale,
        color_jitter=None,  # it is on by default, and the others do none
        num_workers=0,
        device=torch.device("cpu"),
    )
    return prefetcher.loader  # the prefetcher around it is the part that runs on the device


def opencv(job: Job) -> DataLoader:
    """Lesson 12's plan with OpenCV's parts. Its linear resize does not antialias."""
    import cv2

    cv2.setNumThreads(0)
    reduced = {
        1: cv2.IMREAD_COLOR,
        2: cv2.IMREAD_REDUCED_COLOR_2,
        4: cv2.IMREAD_REDUCED_COLOR_4,
        8: cv2.IMREAD_REDUCED_COLOR_8,
    }

    def load(file: str) -> Any:
        with Image.open(file) as header:  # OpenCV cannot read a size without decoding
            box = choose_crop(*header.size, random, job.scale)
        shorter = min(box[2] - box[0], box[3] - box[1])
        factor = max(factor for factor in reduced if factor == 1 or shorter / factor >= job.size)
        left, top, right, bottom = (round(edge / factor) for edge in box)
        image = cv2.imread(file, reduced[factor] | cv2.IMREAD_IGNORE_ORIENTATION)
        crop = cv2.resize(image[top:bottom, left:right], (job.size, job.size))
        crop = cv2.cvtColor(crop, cv2.COLOR_BGR2RGB)
        return cv2.flip(crop, 1) if random.random() < 0.5 else crop

    def collate(samples: list[Any]) -> tuple[torch.Tensor, torch.Tensor]:
        pixels, labels = torch.utils.data.default_collate(samples)
        return pixels.permute(0, 3, 1, 2), labels

    return DataLoader(ImageFolder(job.folder, loader=load), job.batch, collate_fn=collate)


def dali(job: Job) -> Iterable[Any]:
    """As in its ResNet-50 example, the decoder is told the box, and skips what it can."""
    from nvidia.dali import fn, pipeline_def, types

    files, labels = job.listing
    # With no prefetching, since that work would be charged to the rival that is timed next.
    in_step = {"exec_async": False, "exec_pipelined": False, "prefetch_queue_depth": 1}

    @pipeline_def(batch_size=job.batch, num_threads=1, device_id=None, **in_step)
    def graph() -> object:
        jpegs, label = fn.readers.file(files=files, labels=labels)
        crops = fn.decoders.image_random_crop(jpegs, random_area=job.scale, use_fast_idct=True)
        crops = fn.resize(crops, size=[job.size, job.size], interp_type=types.INTERP_LINEAR)
        return fn.flip(crops, horizontal=fn.random.coin_flip()), label

    pipeline = graph()

    class Epochs:
        def __iter__(self) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
            for _ in range(len(files) // job.batch):
                pixels, label = (torch.from_numpy(part.as_array()) for part in pipeline.run())
                yield pixels.permute(0, 3, 1, 2), label.flatten()

    return Epochs()


PEERS = {
    "torchvision v2 on uint8": torchvision_v2,
    "timm's create_loader": timm,
    "OpenCV, reduced decoding": opencv,
    "DALI on the CPU": dali,
}
