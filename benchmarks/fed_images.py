"""Pipelines from JPEGs to normalised batches on the device, each as its own docs advise."""

from collections.abc import Iterator
from typing import Any

import torch
from torch.utils.data import RandomSampler

from crop_pipelines import MEAN, NORMALISE, STD, Job, cache_of, stock
from feeding import PREFETCH
from harness import feedlab

DRAWS = 200_000  # in an epoch, so that workers start only once for a figure
recipes = feedlab.recipes


def loader_options(job: Job, device: torch.device, cores: int) -> dict[str, Any]:
    """With no `cores`, it is one pass in this process, to be verified."""
    if not cores:
        return {}
    return {
        "sampler": RandomSampler(job.listing[0], replacement=True, num_samples=DRAWS),
        "num_workers": cores,
        "prefetch_factor": PREFETCH,
        "pin_memory": device.type == "cuda",
    }


def stock_loader(job: Job, device: torch.device, cores: int = 0) -> Any:
    return stock(job, **loader_options(job, device, cores))


def _on_device(images: Any, job: Job, device: torch.device, cores: int, ahead: bool) -> Any:
    loader = recipes.resumable_loader(images, job.batch, **loader_options(job, device, cores))
    return recipes.OnDevice(loader, device, NORMALISE, ahead=ahead)


def cropped(job: Job, device: torch.device, cores: int = 0, *, ahead: bool = False) -> Any:
    images = recipes.CroppedImages(*job.listing, job.size, threads=1, scale=job.scale)
    return _on_device(images, job, device, cores, ahead)


def cached(job: Job, device: torch.device, cores: int = 0) -> Any:
    return _on_device(cache_of(job, None), job, device, cores, ahead=True)


def encoded(job: Job, device: torch.device, cores: int = 0) -> Any:
    images = recipes.EncodedImages(*job.listing, job.size, threads=1, scale=job.scale)
    return _on_device(images, job, device, cores, ahead=True)


def timm(job: Job, device: torch.device, cores: int = 0) -> Any:
    """With its prefetcher, which copies uint8 and normalises on a second stream."""
    from timm.data import ImageDataset, create_loader

    images = ImageDataset(str(job.folder))
    images.reader.samples *= DRAWS // len(images) if cores else 1
    return create_loader(
        images,
        (3, job.size, job.size),
        job.batch,
        is_training=True,
        scale=job.scale,
        color_jitter=None,  # it is on by default, and the others do none
        num_workers=cores,
        persistent_workers=False,
        pin_memory=device.type == "cuda",
        device=device,
    )


def dali(job: Job, device: torch.device, cores: int = 0) -> Iterator[Any]:
    """As in its ResNet-50 example. It decodes on the GPU, if there is one."""
    from nvidia.dali import fn, pipeline_def, types
    from nvidia.dali.plugin.pytorch import DALIGenericIterator

    (files, labels), on_gpu = job.listing, device.type == "cuda"

    @pipeline_def(batch_size=job.batch, num_threads=cores or 1, device_id=0 if on_gpu else None)
    def graph() -> object:
        jpegs, label = fn.readers.file(files=files, labels=labels, random_shuffle=bool(cores))
        where = "mixed" if on_gpu else "cpu"
        crops = fn.decoders.image_random_crop(jpegs, device=where, random_area=job.scale)
        crops = fn.resize(crops, size=[job.size, job.size], interp_type=types.INTERP_LINEAR)
        levels = {"mean": [255 * m for m in MEAN], "std": [255 * s for s in STD]}
        return fn.crop_mirror_normalize(crops, mirror=fn.random.coin_flip(), **levels), label

    batches = DALIGenericIterator(graph(), ["pixels", "labels"], DRAWS if cores else len(files))
    return ((batch["pixels"], batch["labels"].flatten().long()) for (batch,) in batches)
