"""Where the CPU time of the stock pipeline and of lesson 12's goes, step by step."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from time import process_time, thread_time
from typing import Any
from unittest import mock

import torch
from PIL import Image, ImageFile
from torchvision import transforms

from crop_pipelines import Job, Pipeline, cached, ours, stock
from feedlab.recipes import crops

OPENING = {"read the header": (Image, "open"), "decode": (ImageFile.ImageFile, "load")}
CROPPING = {
    "resize": (crops, "to_square"),
    "flip": (torch.Tensor, "flip"),
    "collate": (crops, "default_collate"),
}
# Each pipeline, the function behind each of its steps, and what the time outside them goes on.
PROFILED: dict[str, tuple[Pipeline, dict[str, tuple[Any, str]], str]] = {
    "stock": (
        stock,
        {
            **OPENING,
            "copy to RGB": (Image.Image, "convert"),
            "crop and resize": (transforms.RandomResizedCrop, "forward"),
            "flip": (transforms.RandomHorizontalFlip, "forward"),
            "to float": (transforms.ToTensor, "__call__"),
            "normalise": (transforms.Normalize, "forward"),
        },
        "collate, and the rest",
    ),
    "ours, on one thread": (
        partial(ours, threads=1),
        {**OPENING, "crop to a tensor": (crops, "decode_crop"), **CROPPING},
        "the rest",
    ),
    "ours, from the cache": (cached, CROPPING, "read and crop, and the rest"),
}


@contextmanager
def stopwatches(steps: dict[str, tuple[Any, str]]) -> Iterator[Counter]:
    """Counts each function's CPU seconds, less those of the ones that it calls.

    Only one thread may be inside them at a time.
    """
    seconds: Counter = Counter()

    def timed(step: str, function: Callable) -> Callable:
        def call(*arguments: Any, **options: Any) -> Any:
            start, counted = thread_time(), seconds.total()
            result = function(*arguments, **options)
            seconds[step] += thread_time() - start - (seconds.total() - counted)
            return result

        return call

    with ExitStack() as patches:
        for step, (owner, name) in steps.items():
            patches.enter_context(mock.patch.object(owner, name, timed(step, getattr(owner, name))))
        yield seconds


def profile(name: str, job: Job, epochs: int) -> dict[str, float]:
    """CPU milliseconds for an image, in each step."""
    pipeline, steps, rest = PROFILED[name]
    with stopwatches(steps) as seconds:
        loader = pipeline(job)
        seconds.clear()  # of the writing of a cache
        start = process_time()
        batches = sum(1 for _ in range(epochs) for _ in loader)
        seconds[rest] = process_time() - start - seconds.total()
    if missing := set(steps) - set(seconds):
        raise AssertionError(f"{name} no longer has the steps {sorted(missing)}: mend PROFILED")
    return {step: 1e3 * seconds[step] / (batches * job.batch) for step in (*steps, rest)}
