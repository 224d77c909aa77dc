"""Random draws that are shared, repeated or missing."""

from collections import Counter

from feedlab.diagnosis.evidence import Evidence
from feedlab.diagnosis.evidence.columns import Marks
from feedlab.diagnosis.evidence.roles import says
from feedlab.diagnosis.rules.registry import (
    BY_CHANCE,
    MOST_TRIALS,
    Messages,
    Tailored,
    advice,
    at_least,
    fault,
)

ROUNDING = 1e-5  # of the mean square: a variance below it is no augmentation
NONE_AT_ALL = 1e-12
SHARED_BELOW = 5  # separate draws vary as much within a batch as overall, not a fifth as much
ALL_BUT_UNIQUE = 0.98  # a column that identifies samples, though real data has a few duplicates
FEWEST_SHARED, SHARED_ONE_IN = 4, 10  # more overlap between workers than such duplicates explain
IDENTIFIER = r"id|path|filename"


@fault("shared-augmentation", "07", "Draw a random number for each sample, not for each call.")
def shared_augmentation(evidence: Evidence) -> Messages:
    """copies of a sample are alike within a batch, and differ between batches"""
    for name, copies in evidence.copies.items():
        if copies.overall > max(ROUNDING, SHARED_BELOW * copies.within_a_batch):
            yield (
                f"Copies of one sample came out alike in `{name}` within each of "
                f"{copies.batches} batches, and different from batch to batch."
            )


@fault("samples-per-worker", "10", "Split the stream between workers with `get_worker_info()`.")
def samples_per_worker(evidence: Evidence) -> Messages:
    """two workers of a stream deliver the same samples"""
    if _each_reads_it_all(evidence):
        times = f"so an epoch has each {evidence.workers} times"
        yield f"Two workers delivered the same samples, {times}."


@fault(
    "repeated-across-workers",
    "06",
    "Draw from a global generator, and give it no fixed seed in `worker_init_fn`. Seed one of your "
    "own (such as Albumentations') there, from `torch.initial_seed()`.",
)
def repeated_across_workers(evidence: Evidence) -> Messages:
    """two workers make the same draws, far more often than by chance"""
    if evidence.draws and len(evidence.draws[0]) > 1 and (echo := _echo(*evidence.draws[0])):
        yield f"Given the same sample, two workers {echo}."
    repeated, identical = _repeats_in_stream(evidence)
    for name in () if _each_reads_it_all(evidence) else sorted(repeated & identical):
        if _width(evidence, name) > 1 and evidence.seen.tensors[name][1].is_floating_point:
            yield f"Two workers delivered the same `{name}`, sample for sample."


@fault(
    "repeated-across-epochs", "06", "Draw from a global generator, and never reseed it.", at="seed"
)
def repeated_across_epochs(evidence: Evidence) -> Messages:
    """a worker makes the same draws in two epochs"""
    if evidence.draws and not hasattr(evidence.loader.dataset, "set_epoch"):
        (first, *_), (second, *_) = evidence.draws
        if echo := _echo(first, second):
            yield f"Given the same sample, two epochs {echo}."


@advice(
    "no-randomness", "07", "If you mean to augment, do it on each read, after any cache.", at="seed"
)
def no_randomness(evidence: Evidence) -> Messages:
    """with `training=True`: a sample comes out the same on every read"""
    copies = evidence.copies.values()
    may_augment = evidence.training and not evidence.seen.tokens.rows  # a flip would change answers
    if may_augment and copies and all(one.overall < NONE_AT_ALL for one in copies):
        found = "One sample came out the same on every read, so the loader augments nothing."
        fix = "Seed once, at the start of the program, and not for each sample."
        yield (
            Tailored(f"{found} It sets a seed.", fix, "06")
            if "seed" in evidence.calls.places
            else found
        )


def _echo(first: Marks, second: Marks) -> str | None:
    """Whether two runs agree, draw for draw, far more often than their values would by chance."""
    for name in first:
        pairs = list(zip(first[name], second[name], strict=False))[:MOST_TRIALS]
        ours, theirs = Counter(a for a, _ in pairs), Counter(b for _, b in pairs)
        count, hits = len(pairs), sum(a == b for a, b in pairs)
        chance = sum(ours[value] * theirs[value] for value in ours) / max(count, 1) ** 2
        if at_least(hits, count, chance) < BY_CHANCE:
            return f"made the same random changes to `{name}`, in {hits} of {count} draws"
    return None


def _repeats_in_stream(evidence: Evidence) -> tuple[set[str], set[str]]:
    """The columns in which two workers overlap, and those in which they agree throughout."""
    batches, repeated, identical = evidence.stream, set(), set()
    workers = evidence.busy_workers or evidence.workers  # they take turns
    for name in batches[0] if len(batches) > 1 and workers > 1 else ():
        one, other = ([h for b in batches[w::workers] for h in b.get(name, ())] for w in (0, 1))
        shortest, distinct = min(len(one), len(other)), set(one)
        if one[:shortest] == other[:shortest]:
            identical.add(name)
        overlaps = len(distinct & set(other)) >= max(FEWEST_SHARED, shortest / SHARED_ONE_IN)
        if len(distinct) >= ALL_BUT_UNIQUE * len(one) and overlaps:
            repeated.add(name)
    return repeated, identical


def _each_reads_it_all(evidence: Evidence) -> bool:
    repeated, identical = _repeats_in_stream(evidence)
    if not repeated and not identical:
        return False
    # Labels and positions repeat in a healthy stream too. The model's input and ids do not.
    first, pictures = evidence.stream[0], evidence.seen.pictures
    inputs = pictures.name if pictures else max(first, key=lambda name: _width(evidence, name))
    ids = [
        n
        for n in repeated
        if says(n, IDENTIFIER) or n.lower() in ("idx", "index", "name", "file_name")
    ]
    varied = any(len(set(hashes)) > 1 for hashes in first.values())
    return bool(inputs in repeated or ids or (varied and identical == set(first)))


def _width(evidence: Evidence, name: str) -> int:
    """The values in one sample of a column."""
    tensors = evidence.seen.tensors
    return tensors[name][0][1:].numel() if name in tensors else 0
