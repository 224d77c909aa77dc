"""Experiments on a loader's randomness. Fed one sample over and over, what does it deliver?"""

import copy
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from time import perf_counter
from typing import Any

import torch
from torch.utils.data import DataLoader

from feedlab.diagnosis.evidence import geometry, probes, roles
from feedlab.diagnosis.evidence.columns import Marks, columns, fields, is_readable, marks
from feedlab.diagnosis.evidence.probes import OUT_OF_TIME, CannotTell

COPIES = 4  # of the sample in a batch: enough for a variance, and cheap
CALLS = 24  # so many fair flips all come out the same less than once in a million
FEWEST_CALLS = 8  # with fewer, variances are too rough to compare
FEWEST_CALLS_PER_WORKER = 3  # a dozen draws each: with fewer, little could beat chance
FEWEST_MOVED = 6  # samples whose targets are followed
SMALLEST_INPUT = 16  # values: less is a label or a box, which mixing may rightly share
KEPT_VALUES = 8192  # about so many from each sample, since every call's are kept


@dataclass(frozen=True)
class Copies:
    """How copies of one sample varied in a column, as shares of its mean square."""

    batches: int
    within_a_batch: float
    overall: float


def _repeating(loader: DataLoader, calls: int, workers: int) -> DataLoader:
    """The same dataset and collation, with every batch made of the sampler's first choice."""
    first = next(probes.index_batches(loader))
    same = [first[0]] * COPIES if isinstance(first, list | tuple) else first
    options = probes.worker_options(loader, workers)
    return probes.source_of(loader).batches([same] * calls, **options)


def _until(batches: Iterable[Any], deadline: float, fewest: int) -> Iterator[Any]:
    started = perf_counter()
    for number, batch in enumerate(batches, 1):
        if number == 1:
            deadline += perf_counter() - started  # starting workers is not held against it
        yield batch
        if perf_counter() > deadline:
            if number < fewest:
                raise CannotTell(OUT_OF_TIME)
            return


def copies_of_a_sample(outer: Any, loader: DataLoader, deadline: float) -> dict[str, Copies]:
    """`outer` is the loader itself, or a wrapper that may draw too."""
    batches = _repeating(loader, CALLS, workers=min(1, loader.num_workers))
    if not isinstance(outer, DataLoader):
        attributes = getattr(outer, "__dict__", {})
        slots = [name for name, held in attributes.items() if isinstance(held, DataLoader)]
        if len(slots) != 1:
            raise CannotTell("this wrapper does not keep its DataLoader in an attribute")
        outer = copy.copy(outer)
        setattr(outer, slots[0], batches)
        batches = outer
    draws = defaultdict(list)
    for batch in _until(islice(batches, CALLS), deadline, fewest=FEWEST_CALLS):
        for name, value in columns(batch):
            is_copies = is_readable(value) and value.shape[:1] == (COPIES,)
            if is_copies and value[0].numel() >= SMALLEST_INPUT:
                stride = value[0].numel() // KEPT_VALUES | 1
                draws[name].append(value.detach().flatten(1)[:, ::stride].cpu().double())
    return {name: _variation(one) for name, one in draws.items() if len(one) >= FEWEST_CALLS}


def _variation(batches: list[torch.Tensor]) -> Copies:
    if len({batch.shape for batch in batches}) > 1:  # a size that is drawn for each batch
        return Copies(len(batches), 1.0, 1.0)
    stacked = torch.stack(batches)
    scale = float(stacked.square().mean()) or 1.0
    within, overall = stacked.var(1).mean(), stacked.flatten(0, 1).var(0).mean()
    return Copies(len(batches), float(within) / scale, float(overall) / scale)


def draws_in_workers(loader: DataLoader, deadline: float) -> list[list[Marks]]:
    """What each of two workers makes of one sample, again and again, in each of two epochs."""
    workers = min(2, loader.num_workers)
    probe, epochs = _repeating(loader, CALLS * workers, workers), []
    seconds = (deadline - perf_counter()) / 2  # fixed now: each epoch may have to spawn workers
    for _ in range(2):
        draws: list[Marks] = [defaultdict(list) for _ in range(workers)]
        until = perf_counter() + seconds
        with warnings.catch_warnings(action="ignore"):
            for number, batch in enumerate(_until(probe, until, FEWEST_CALLS_PER_WORKER * workers)):
                drawn = {name: value for name, value in columns(batch) if not _is_counter(value)}
                for name, hashes in marks(drawn).items():
                    draws[number % workers][name] += hashes
        epochs.append(draws)
    return epochs


def _is_counter(value: Any) -> bool:
    """A dataset that numbers its calls repeats itself too, and harmlessly."""
    whole = is_readable(value) and value.ndim == 1 and value.dtype == torch.int64
    return whole and len(value) > 1 and bool((value.diff() == 1).all())


def fits_of_targets(
    source: probes.Source, indices: list[int], names: roles.Roles, seconds: float
) -> dict[str, list[geometry.Fit]]:
    """For each column of masks or boxes, how well it moved with its image between reads."""
    deadline, fits = perf_counter() + seconds, defaultdict(list)

    def view(index: int) -> tuple[torch.Tensor, dict[str, Any]]:
        named = dict(fields(source.read_one(index)))
        picture = roles.as_pictures(names.input, named[names.input])[0][0]
        targets = names.masks + names.boxes
        layers = {n: geometry.layers_of(n, named.get(n), picture.shape[-2:]) for n in targets}
        return geometry.thumbnail(picture.flatten(0, -3)), layers

    for done, index in enumerate(indices):
        if perf_counter() > deadline:
            if done < FEWEST_MOVED:
                raise CannotTell(OUT_OF_TIME)
            break
        (first, before), *others = (view(index) for _ in range(COPIES))
        for second, after in others:
            theta = geometry.map_between(first, second)
            for name in before if theta is not None else ():
                if fit := geometry.fit_of(
                    index, [first, second], theta, [before[name], after[name]]
                ):
                    fits[name].append(fit)
    return dict(fits)
