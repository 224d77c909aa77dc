"""Train ResNet-50 from JPEGs in mixed precision. How many cores does each pipeline need?

It needs Linux, torch and torchvision, and no network. With no GPU it runs small, as a test of
itself: those figures say nothing about a GPU.
"""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice, repeat
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

import torch
from torch.nn.functional import cross_entropy
from torch.utils.data import RandomSampler
from torchvision.models import resnet50

from crop_checks import verify
from crop_on_device import DecodedOnDevice
from crop_pipelines import Job, as_pair, cached, normalised, ours, stock
from harness import Report, Skipped
from photographs import WEB, write_photographs


class Scale(NamedTuple):
    files: int
    batch: int
    size: int
    cores: Sequence[int]
    seconds: float  # at least so long is timed for each figure


ON_A_GPU = Scale(files=2048, batch=128, size=224, cores=(2, 4, 8, 16), seconds=8)
ON_A_CPU = Scale(files=8, batch=2, size=32, cores=(1, 2), seconds=0)
PREFETCH = 2  # batches for each worker
ENOUGH = 0.9  # of the replay's rate
REPLAY = "replayed batches"
ENDLESS = 10**8  # draws in an epoch, so that workers start only once

Step = Callable[[Any], None]


def measure(scratch: Path) -> Report:
    if sys.platform != "linux":
        raise Skipped("only Linux lets a process choose its cores")
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    scale = ON_A_GPU if device.type == "cuda" else ON_A_CPU
    torch.set_num_threads(1)  # as under torchrun
    pipelines = {
        "stock": stock,
        "ours": partial(ours, threads=1),
        "ours, from the cache": cached,
        "ours, decoded on the device": partial(DecodedOnDevice, device=device),
    }
    verify(pipelines, scratch, Job.size)
    job = Job(write_photographs(scratch / "photos", scale.files, WEB), scale.batch, scale.size)
    step = training_step(device)
    on_device = [part.to(device) for part in next(iter(stock(job)))]
    rates: dict[str, dict[int, float]] = {name: {} for name in [*pipelines, REPLAY]}
    for cores in (count for count in scale.cores if count <= len(os.sched_getaffinity(0))):
        with only_cores(cores):
            rates[REPLAY][cores] = images_per_second(repeat(on_device), step, cores, scale)
            for name, pipeline in pipelines.items():
                loader = pipeline(job, **loader_options(cores, scale, device))
                rates[name][cores] = images_per_second(loader, step, cores, scale)
    where = torch.cuda.get_device_name() if device.type == "cuda" else "the CPU, as a test only"
    print(f"\nResNet-50 on {where}: images a second, in batches of {scale.batch}\n{table(rates)}")
    return {"device": where, "images_per_second": rates, "cores_needed": cores_needed(rates)}


def loader_options(cores: int, scale: Scale, device: torch.device) -> dict[str, Any]:
    return {
        "sampler": RandomSampler(range(scale.files), replacement=True, num_samples=ENDLESS),
        "num_workers": cores,
        "prefetch_factor": PREFETCH,
        "pin_memory": device.type == "cuda",
    }


def training_step(device: torch.device) -> Step:
    torch.backends.cudnn.benchmark = True
    model = resnet50().to(device, memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.001, momentum=0.9)

    def step(batch: Any) -> None:
        pixels, labels = (part.to(device, non_blocking=True) for part in as_pair(batch))
        pixels = normalised(pixels).contiguous(memory_format=torch.channels_last)
        with torch.autocast(device.type, torch.bfloat16, enabled=device.type == "cuda"):
            loss = cross_entropy(model(pixels), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    return step


@contextmanager
def only_cores(count: int) -> Iterator[None]:
    """For every thread of this process, and so for the workers that it starts."""

    def allow(cores: Iterable[int]) -> None:
        for thread in Path("/proc/self/task").iterdir():
            with suppress(ProcessLookupError):  # it has just ended
                os.sched_setaffinity(int(thread.name), cores)

    before = os.sched_getaffinity(0)
    allow(sorted(before)[:count])
    try:
        yield
    finally:
        allow(before)


def images_per_second(loader: Iterable[Any], step: Step, workers: int, scale: Scale) -> float:
    """Workers deliver in bursts, so whole rounds are timed, after what they had made ahead."""
    batches = iter(loader)

    def one_round() -> float:
        for batch in islice(batches, workers):
            step(batch)
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        return perf_counter()

    *_, start = (one_round() for _ in range(PREFETCH + 1))
    rounds = 1
    while (seconds := one_round() - start) < scale.seconds:
        rounds += 1
    return rounds * workers * scale.batch / seconds


def cores_needed(rates: dict[str, dict[int, float]]) -> dict[str, str]:
    """The fewest cores that reach 90% of the best replay, or else the share that is reached."""
    ceiling, needed = max(rates[REPLAY].values()), {}
    for name, by_cores in rates.items():
        enough = [cores for cores, rate in by_cores.items() if rate >= ENOUGH * ceiling]
        share = max(by_cores.values()) / ceiling
        needed[name] = str(min(enough)) if enough else f"never: at most {share:.0%}"
    return needed


def table(rates: dict[str, dict[int, float]]) -> str:
    needed, counts = cores_needed(rates), "".join(f"{cores:8}" for cores in rates[REPLAY])
    rows = [
        f"{name:28}{''.join(f'{rate:8,.0f}' for rate in by_cores.values())}   {needed[name]}"
        for name, by_cores in rates.items()
    ]
    return "\n".join([f"{'cores':28}{counts}   cores for {ENOUGH:.0%} of the replay", *rows])
