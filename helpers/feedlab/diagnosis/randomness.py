"""Experiments on a loader's randomness. Fed one sample over and over, what does it deliver?"""

import copy
import hashlib
import math
import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice
from time import perf_counter
from typing import Any

import torch
from torch.utils.data import DataLoader

from feedlab.diagnosis.columns import columns, is_readable
from feedlab.diagnosis.findings import Finding
from feedlab.diagnosis.values import Inspection

COPIES = 4  # of the sample in a batch: enough for a variance, and cheap
CALLS = 24  # so many fair flips all come out the same less than once in a million
FEWEST_CALLS = 8  # with fewer, variances are too rough to compare
FEWEST_CALLS_PER_WORKER = 3  # a dozen draws each: with fewer, little could beat BY_CHANCE
MOST_MARKED = 1024  # samples of a batch that are hashed, to bound the time
SMALLEST_INPUT = 16  # values: less is a label or a box, which mixing may rightly share
KEPT_VALUES = 8192  # about so many from each sample, since every call's are kept
ROUNDING = 1e-5  # of the mean square: a variance below it is no augmentation
SHARED_BELOW = 5  # separate draws vary as much within a batch as overall, not a fifth as much
MOST_PAIRS = 500  # the binomial's terms overflow a float at about twice as many
BY_CHANCE = 1e-6  # how often a healthy column may be accused
ALL_BUT_UNIQUE = 0.98  # a column that identifies samples, though real data has a few duplicates
FEWEST_SHARED, SHARED_ONE_IN = 4, 10  # more overlap between workers than such duplicates explain
OUT_OF_TIME = "the time ran out. Allow more `seconds`"
IDENTIFIER = re.compile(r"(.*_)?(id|path|file_?name)|idx|index|name", re.I)
Marks = dict[str, list[bytes]]  # a hash of each sample, by column


class CannotTell(Exception):
    """Why an experiment gave no answer."""


def _tensors(batch: Any) -> dict[str, torch.Tensor]:
    return {
        n: v.detach().cpu() for n, v in columns(batch) if is_readable(v) and v.ndim and v.numel()
    }


def marks(batch: Any) -> Marks:
    def mark(sample: Any) -> bytes:
        if is_readable(sample):
            flat = sample.detach().cpu().clone(memory_format=torch.contiguous_format).view(-1)
            return hashlib.sha1(flat.view(torch.uint8).numpy(), usedforsecurity=False).digest()
        return repr(sample).encode()

    def holds_samples(value: Any) -> bool:
        if isinstance(value, list | tuple):
            return all(isinstance(item, str | int) or is_readable(item) for item in value)
        return is_readable(value) and value.ndim > 0 and value.numel() > 0

    return {
        name: [*map(mark, value[:MOST_MARKED])]
        for name, value in columns(batch)
        if holds_samples(value)
    }


def _is_counter(value: Any) -> bool:
    """A dataset that numbers its calls repeats itself too, and harmlessly."""
    whole = is_readable(value) and value.ndim == 1 and value.dtype == torch.int64
    return whole and len(value) > 1 and bool((value.diff() == 1).all())


def _repeating(loader: DataLoader, calls: int, workers: int) -> DataLoader:
    """The same dataset and collation, with every batch made of the sampler's first choice."""
    options: dict[str, Any] = {"collate_fn": loader.collate_fn, "generator": loader.generator}
    if workers:
        names = ("worker_init_fn", "persistent_workers", "multiprocessing_context", "timeout")
        options |= {name: getattr(loader, name) for name in names} | {"num_workers": workers}
    first = next(iter(loader.batch_sampler or loader.sampler))
    same = [first[0]] * COPIES if isinstance(first, list | tuple) else first
    if loader.batch_sampler is None:
        return DataLoader(loader.dataset, None, sampler=[same] * calls, **options)
    return DataLoader(loader.dataset, batch_sampler=[same] * calls, **options)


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


def shared_draws(outer: Any, loader: DataLoader, deadline: float) -> Iterator[Finding]:
    """Copies that differ between batches, and hardly within one, shared a draw."""
    batches = _repeating(loader, CALLS, workers=0)
    if not isinstance(outer, DataLoader):
        slots = [
            n for n, held in getattr(outer, "__dict__", {}).items() if isinstance(held, DataLoader)
        ]
        if len(slots) != 1:
            raise CannotTell("this wrapper does not keep its DataLoader in an attribute")
        outer = copy.copy(outer)
        setattr(outer, slots[0], batches)
        batches = outer
    draws = defaultdict(list)
    for batch in _until(islice(batches, CALLS), deadline, fewest=FEWEST_CALLS):
        for name, value in _tensors(batch).items():
            if len(value) == COPIES and value[0].numel() >= SMALLEST_INPUT:
                stride = value[0].numel() // KEPT_VALUES | 1
                draws[name].append(value.flatten(1)[:, ::stride].double())
    for name, values in draws.items():
        if len(values) < FEWEST_CALLS or len({value.shape for value in values}) > 1:
            continue  # a size that is drawn for each batch is deliberate
        stacked = torch.stack(values)
        within, overall = stacked.var(1).mean(), stacked.flatten(0, 1).var(0).mean()
        if overall > ROUNDING * stacked.square().mean() and within < overall / SHARED_BELOW:
            yield Finding(
                "shared-augmentation",
                f"Copies of one sample came out alike in `{name}` within each of {len(values)} "
                "batches, and different from batch to batch.",
            )
            return


def repeated_draws(loader: DataLoader, deadline: float) -> Iterator[Finding]:
    """Hold each worker's draws against another's, and against its own in the next epoch."""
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
    if workers > 1 and (echo := _echo(epochs[0][0], epochs[0][1])):
        yield Finding("repeated-across-workers", f"Given the same sample, two workers {echo}.")
    if not hasattr(loader.dataset, "set_epoch") and (echo := _echo(epochs[0][0], epochs[1][0])):
        yield Finding("repeated-across-epochs", f"Given the same sample, two epochs {echo}.")


def _echo(first: Marks, second: Marks) -> str | None:
    """Whether two runs agree, draw for draw, far more often than their values would by chance."""
    for name in first:
        pairs = list(zip(first[name], second[name], strict=False))[:MOST_PAIRS]
        ours, theirs = Counter(a for a, _ in pairs), Counter(b for _, b in pairs)
        count, hits = len(pairs), sum(a == b for a, b in pairs)
        chance = sum(ours[value] * theirs[value] for value in ours) / max(count, 1) ** 2
        odds = sum(
            math.comb(count, k) * chance**k * (1 - chance) ** (count - k)
            for k in range(hits, count + 1)
        )
        if odds < BY_CHANCE:
            return f"made the same random changes to `{name}`, in {hits} of {count} draws"
    return None


def repeats_in_stream(batches: list[Marks], workers: int, seen: Inspection) -> Iterator[Finding]:
    """Workers take turns, so batch n came from worker n % workers."""
    if len(batches) < 2:
        return
    repeated, identical = set(), set()
    for name in batches[0]:
        one, other = ([h for b in batches[w::workers] for h in b.get(name, ())] for w in (0, 1))
        shortest, distinct = min(len(one), len(other)), set(one)
        if one[:shortest] == other[:shortest]:
            identical.add(name)
        overlaps = len(distinct & set(other)) >= max(FEWEST_SHARED, shortest / SHARED_ONE_IN)
        if len(distinct) >= ALL_BUT_UNIQUE * len(one) and overlaps:
            repeated.add(name)
    # Labels and positions repeat in a healthy stream too. The model's input and ids do not.
    inputs = seen.pictures or max(batches[0], key=lambda n: seen.widths.get(n, 0), default="")
    varied = any(len(set(hashes)) > 1 for hashes in batches[0].values())
    telling = inputs in repeated or any(map(IDENTIFIER.fullmatch, repeated))
    if telling or (varied and identical == set(batches[0])):
        evidence = f"Two workers delivered the same samples, so an epoch has each {workers} times."
        yield Finding("samples-per-worker", evidence)
        return
    for name in sorted(repeated & identical):
        if seen.widths.get(name, 0) > 1 and seen.dtypes[name].is_floating_point:
            evidence = f"Two workers delivered the same `{name}`, sample for sample."
            yield Finding("repeated-across-workers", evidence)
