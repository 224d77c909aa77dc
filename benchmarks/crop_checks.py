"""Before a pipeline is timed, see that it does the stock pipeline's job."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from crop_pipelines import MEAN, STD, Job, Pipeline, as_pair, normalised, stock
from photographs import write_photographs

LEVELS = 4  # of 255, on average over an image: decoders and resizing filters differ by less
SQUARES = [(400, 400), (1000, 1000)]  # one is decoded whole, and one can be decoded smaller
DRAWS = 384
CHART = (320, 240)
# A mean this many standard errors from stock's comes by chance less than once in a million.
STANDARD_ERRORS = 5


def verify(pipelines: Mapping[str, Pipeline], scratch: Path, size: int) -> dict[str, float]:
    """Raises unless each gives stock's pixels, labels and draws. Returns the levels it is off."""
    squares = write_photographs(scratch / "squares", 4, SQUARES)
    whole = Job(squares, batch=4, size=size, scale=(1.0, 1.0))  # the only such box is the square
    charts = replace(whole, folder=write_charts(scratch / "charts"), batch=32, scale=Job.scale)
    wanted, wanted_draws = epoch(stock, whole), draws(epoch(stock, charts))
    gaps = {}
    for name, pipeline in pipelines.items():
        found = epoch(pipeline, whole)
        if found.shape != wanted.shape:
            raise AssertionError(f"{name} gives {tuple(found.shape)}, not {tuple(wanted.shape)}")
        either_way = [(side - wanted).abs().mean((1, 2, 3)) for side in (found, found.flip(-1))]
        gaps[name] = torch.minimum(*either_way).max().item()
        if not gaps[name] < LEVELS:
            raise AssertionError(f"{name} is {gaps[name]:.1f} levels from stock for one box")
        for measure, values in draws(epoch(pipeline, charts)).items():
            theirs = wanted_draws[measure]
            error = ((values.var() + theirs.var()) / DRAWS).sqrt()
            if not abs(values.mean() - theirs.mean()) < STANDARD_ERRORS * error:
                raise AssertionError(
                    f"{name} draws otherwise than stock: its mean {measure} is "
                    f"{values.mean():.2f}, not {theirs.mean():.2f}"
                )
    return gaps


def epoch(pipeline: Pipeline, job: Job) -> torch.Tensor:
    """What the model would be given, in levels again, and in the order of the labels."""
    batches = [(normalised(x).cpu(), y.cpu()) for x, y in map(as_pair, pipeline(job))]
    pixels, labels = map(torch.cat, zip(*batches, strict=True))
    mean, std = 255 * torch.tensor([MEAN, STD]).reshape(2, 3, 1, 1)
    return pixels[labels.argsort()].mul_(std).add_(mean)


def write_charts(folder: Path) -> Path:
    """Red rises from left to right and green downwards, so a crop tells where it was taken."""
    red, green = np.meshgrid(*(np.linspace(0, 255, side) for side in CHART))
    chart = np.dstack([red, green, np.full_like(red, 128)]).round().astype(np.uint8)
    first = folder / "chart" / "0.jpg"
    first.parent.mkdir(parents=True)
    Image.fromarray(chart).save(first, quality=95)
    for number in range(1, DRAWS):
        os.link(first, first.with_stem(str(number)))
    return folder


def draws(crops: torch.Tensor) -> dict[str, torch.Tensor]:
    """Measures of the box and the flip behind each crop of the chart."""
    first, last = crops[:, 0, :, [0, -1]].mean(1).T / 255
    top, bottom = crops[:, 1, [0, -1]].mean(2).T / 255
    width, height = (last - first).abs(), bottom - top
    return {
        "share of area": width * height,
        "stretch": (width * CHART[0] / (height * CHART[1])).log().abs(),
        "distance from the centre": torch.hypot(first + last - 1, top + bottom - 1) / 2,
        "share of flips": (first > last).float(),
    }
