"""Which rank this is, and what a random draw is seeded by."""

import os
import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import distributed


def in_a_group() -> bool:
    return distributed.is_available() and distributed.is_initialized()


def rank_and_ranks() -> tuple[int, int]:
    """This process's rank, and the number of ranks.

    The process group is asked first, since Lightning, `mp.spawn` and `srun` set no RANK.
    """
    if in_a_group():
        return distributed.get_rank(), distributed.get_world_size()
    return int(os.getenv("RANK", "0")), int(os.getenv("WORLD_SIZE", "1"))


def from_all_ranks(value: Any) -> list[Any]:
    """Every rank's value, in the order of the ranks. All of them must call this."""
    _, ranks = rank_and_ranks()
    values = [value] * ranks
    if ranks > 1:
        distributed.all_gather_object(values, value)
    return values


def sum_over_ranks(*counts: Any) -> list[float]:
    """Each count, added up over the ranks. Call it once on every rank, after an evaluation."""
    everyones = from_all_ranks([float(count) for count in counts])
    return [sum(column) for column in zip(*everyones, strict=True)]


@contextmanager
def seeded(*place: Any, device: torch.device | None = None) -> Iterator[None]:
    """Seeds Python, NumPy and PyTorch from `place`, and restores their states afterwards."""
    seeds, python = random.Random(repr(place)), random.getstate()
    numpy: Any = list(np.random.get_state())
    numpy[1] = numpy[1].tolist()  # NumPy restores its state far quicker from a list
    is_gpu = device is not None and device.type == "cuda" and torch.cuda.is_available()
    gpus = [torch.empty(0, device=device).device.index] if is_gpu else []
    with torch.random.fork_rng(gpus):
        random.seed(seeds.getrandbits(32))
        np.random.seed(seeds.getrandbits(32))
        for generator in [
            torch.default_generator,
            *(torch.cuda.default_generators[n] for n in gpus),
        ]:
            generator.manual_seed(seeds.getrandbits(32))
        try:
            yield
        finally:
            random.setstate(python)
            np.random.set_state(numpy)


def fresh_place() -> tuple[int, int]:
    """A place for `seeded` that follows PyTorch's seed, and differs on ranks that share a seed."""
    return int(torch.randint(2**62, ())), rank_and_ranks()[0]
