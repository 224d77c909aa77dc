"""Train in mixed precision. How many cores does each pipeline need, and what does a wait cost?

It needs Linux, torch and torchvision, and no network. With no GPU it runs small, as a test of
itself: those figures say nothing about a GPU.
"""

import sys
from collections.abc import Callable, Mapping
from functools import partial
from itertools import repeat
from pathlib import Path
from time import perf_counter
from typing import Any

import torch
from torch.nn.functional import cross_entropy
from torchvision.models import resnet18, resnet50
from torchvision.transforms import v2

import fed_images
import fed_whisper
from crop_checks import verify
from crop_pipelines import MEAN, STD, Job, as_pair, stock
from feeding import Step, Trial, cores_for, rate_of
from harness import Report, Skipped
from photographs import WEB, write_photographs

ALLOWED_SECONDS = 510  # no figure is begun after this, so that the whole takes under ten minutes
OWN = {
    "stock": fed_images.stock_loader,
    "`CroppedImages`": fed_images.cropped,
    "`CroppedImages`, ahead": partial(fed_images.cropped, ahead=True),
    "`CachedImages`, ahead": fed_images.cached,
    "`EncodedImages`, ahead": fed_images.encoded,
}
PEERS = {"timm's loader": fed_images.timm, "DALI": fed_images.dali}
FOR_RESNET_18 = ("stock", "`CroppedImages`, ahead", "`EncodedImages`, ahead")
BETWEEN_STEPS = (0, 0.01)  # seconds of the CPU's time, as a loader or a logger might take


def measure(scratch: Path) -> Report:
    if sys.platform != "linux":
        raise Skipped("only Linux lets a process choose its cores")
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    deadline, on_gpu = perf_counter() + ALLOWED_SECONDS, device.type == "cuda"
    trial = Trial(128, (1, 2, 4, 8, 16), 3, deadline) if on_gpu else Trial(2, (1, 2), 0, deadline)
    torch.set_num_threads(1)  # as under torchrun
    where = torch.cuda.get_device_name() if on_gpu else "the CPU, as a test only"
    print(f"\nOn {where}")
    folder = write_photographs(scratch / "photos", 2048 if on_gpu else 8, WEB)
    job = Job(folder, trial.batch, 224 if on_gpu else 32)
    pipelines = {
        name: partial(pipeline, job, device)
        for name, pipeline in verified({**OWN, **PEERS}, scratch, device).items()
    }
    ready = [part.to(device) for part in next(iter(stock(job)))]
    step = training_step(resnet50(), device)
    found = {"device": where, "ResNet-50": cores_for("ResNet-50", pipelines, step, ready, trial)}
    found["waits"] = cost_of_waits(step, ready, trial)
    try:
        for_whisper = trial._replace(batch=max(2, trial.batch // 4), cores=trial.cores[:4])
        found["Whisper-tiny"] = fed_whisper.measure(scratch, device, for_whisper)
    except ImportError as error:
        print(f"\nWhisper: left out, because {error.name} is not installed.")
    fewer = {name: pipelines[name] for name in FOR_RESNET_18 if name in pipelines}
    step = training_step(resnet18(), device)
    return {**found, "ResNet-18": cores_for("ResNet-18", fewer, step, ready, trial)}


def verified(pipelines: Mapping[str, Any], scratch: Path, device: torch.device) -> dict[str, Any]:
    """Those that do the stock pipeline's job here. Each of the others is named, with the reason."""
    right = {}
    for number, (name, pipeline) in enumerate(pipelines.items()):
        try:
            verify({name: partial(pipeline, device=device)}, scratch / str(number), Job.size)
            right[name] = pipeline
        except Exception as error:  # one that fails on this GPU must not cost the others' figures
            print(f"{name}: left out, because of {type(error).__name__}: {error}")
    return right


def training_step(model: torch.nn.Module, device: torch.device) -> Callable[..., None]:
    torch.backends.cudnn.benchmark = True
    model = model.to(device, memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.001, momentum=0.9)

    def step(batch: Any, wait: str = "") -> None:
        pixels, labels = (part.to(device, non_blocking=True) for part in as_pair(batch))
        if wait == "a blocking copy":
            torch.zeros(len(labels)).to(device)
        if wait == "a constant":
            v2.Normalize(MEAN, STD)(pixels[:1])
        with torch.autocast(device.type, torch.bfloat16, enabled=device.type == "cuda"):
            scores = model(pixels.contiguous(memory_format=torch.channels_last))
            if wait == "a boolean mask":
                scores = scores[labels >= 0]
            loss = cross_entropy(scores, labels)
        if wait == "an if" and loss.isnan():
            print("The loss is NaN.")
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if wait == "loss.item()":
            loss.item()

    return step


def cost_of_waits(step: Callable[..., None], ready: Any, trial: Trial) -> Report:
    def with_work_before(wait: str, seconds: float) -> Step:
        def busy_step(batch: Any) -> None:
            until = perf_counter() + seconds
            while perf_counter() < until:
                pass
            step(batch, wait)

        return busy_step

    short, found = trial._replace(seconds=trial.seconds / 2), {}
    print("\nResNet-50 on replayed batches: ms a step, by the CPU's other work before each\n")
    print(
        "| Wait |", *(f"{1000 * seconds:.0f} ms |" for seconds in BETWEEN_STEPS), "\n|---|---|---|"
    )
    for wait in ("none", "loss.item()", "an if", "a boolean mask", "a blocking copy", "a constant"):
        rates = [rate_of(repeat(ready), with_work_before(wait, s), 1, short) for s in BETWEEN_STEPS]
        found[wait] = [1000 * trial.batch / rate for rate in rates]
        print(f"| {wait} |", *(f"{milliseconds:.1f} |" for milliseconds in found[wait]), flush=True)
    return found
