"""Faults between two loaders, and between ranks."""

from statistics import fmean, median
from typing import Any

from feedlab.diagnosis.evidence import Evidence
from feedlab.diagnosis.evidence.identity import label_maps
from feedlab.diagnosis.rules.decoding import colour_order
from feedlab.diagnosis.rules.registry import Messages, Tailored, advice, fault
from feedlab.diagnosis.rules.targets import folders_and_labels

DITHER = 1e-4  # of the mean square: some filter banks add this little noise by themselves
SAME_STEP, LEVELS = 0.03, 262  # between two scalings of bytes; and all 256, with room for rounding
FAR_WIDER, FAR_OFF = 2, 1.5  # the ratio of deviations, and the means' distance in deviations
FEWEST_SHARED = 4
SHARD_ONCE = "Shuffle with one seed on every rank, and then let each take its own share."


@fault("split-overlap", "20", "Split once, with one seed. Keep copies of a file on one side.")
def split_overlap(evidence: Evidence) -> Messages:
    """with `validation`: both loaders have the same sample, or a file with the same bytes"""
    if shared := evidence.shared:
        yield f"{len(shared):,} validation sample(s), such as number {min(shared)}, are trained on too."


@fault("split-skew", "20", "End both loaders with one shared function.")
def split_skew(evidence: Evidence) -> Messages:
    """with `validation`: the inputs are scaled in another way, or have another channel order or rate"""
    if not (other := evidence.validation) or not (evidence.seen.samples and other.seen.samples):
        return
    both = evidence, other
    if set(orders := [*map(colour_order, both)]) == {"RGB", "BGR"}:
        found = "Training is {}, and validation is {}.".format(*orders)
        place = both[orders.index("BGR")].calls.places["decode"]
        yield Tailored(found, "Decode both in one way.", place=place)
    rates = [one.calls.audio.filter_rates or one.calls.audio.delivered_rates for one in both]
    if all(rates) and rates[0] != rates[1]:
        yield "Training is at {} Hz, and validation at {}.".format(*map(sorted, rates))
    spans = [one.seen.columns[one.seen.input].range or (0, 0) for one in both]
    if _scaled_differently(evidence, other, spans):
        (low, high), (their_low, their_high) = spans
        yield (
            f"`{evidence.seen.input}` runs from {low:.3g} to {high:.3g} in training, and from "
            f"{their_low:.3g} to {their_high:.3g} in validation: they are not scaled alike."
        )


def _scaled_differently(ours: Evidence, theirs: Evidence, spans: list[Any]) -> bool:
    levels: list[Any] = [one.seen.pictures and one.seen.pictures.levels() for one in (ours, theirs)]
    if all(one is not None for one in levels) and levels[0].shape == levels[1].shape:
        (step, low, high), (their_step, their_low, their_high) = levels  # these tell exactly
        width = (high.maximum(their_high) - low.minimum(their_low)) / step
        return bool(((their_step / step - 1).abs() > SAME_STEP).any() or (width > LEVELS).any())
    means = [fmean(sample.mean for sample in one.seen.samples) for one in (ours, theirs)]
    spreads = [median(sample.deviation for sample in one.seen.samples) for one in (ours, theirs)]
    (low, high), (their_low, their_high) = spans
    other_ends = max(abs(low - their_low), abs(high - their_high)) > (high - low) / 4
    wider = max(spreads) > (FAR_WIDER if ours.seen.pictures else FAR_WIDER**3) * min(spreads)
    return other_ends and (wider or abs(means[0] - means[1]) > FAR_OFF * max(spreads))


@fault("random-validation", "20", "Give validation its own transform, with nothing random in it.")
def random_validation(evidence: Evidence) -> Messages:
    """with `validation`: a validation sample differs from one read to the next"""
    if other := evidence.validation:
        copies = other.copies.get(other.seen.input)
        if copies and copies.overall > DITHER:
            yield f"One validation sample gave a different `{other.seen.input}` on each read."


@fault("split-labels", "20", "Number the classes once, and give both datasets that list.")
def split_labels(evidence: Evidence) -> Messages:
    """with `validation`: a class has another number there"""
    if not (other := evidence.validation):
        return
    ours, theirs = _numberings(evidence), _numberings(other)
    for kind in [kind for kind in ours if kind in theirs]:
        for name, number in ours[kind].items():
            if (there := theirs[kind].get(name, number)) != number:
                yield f"{name!r} is {number} in training, and {there} in validation."


def _numberings(evidence: Evidence) -> dict[str, Any]:
    """Each class's number: by the datasets' lists, and by the folders of the files."""
    datasets = [
        one
        for one in evidence.parts
        if hasattr(type(one), "__getitem__") and hasattr(type(one), "__len__")
    ]
    found: dict[str, Any] = label_maps(datasets)
    found[""] = {name: number for number, name in enumerate(evidence.seen.names)}
    pairs = folders_and_labels(evidence)
    is_one_to_one = len(set(pairs)) == len(dict(pairs)) == len({label for _, label in pairs})
    if is_one_to_one and 1 < len(dict(pairs)) <= len(pairs) / 2:
        found["folders"] = dict(pairs)
    return found


@fault("ranks-overlap", "08", SHARD_ONCE)
def ranks_overlap(evidence: Evidence) -> Messages:
    """under torchrun: the ranks' shares overlap, so that other samples are never seen"""
    shared, different = _shared_by_ranks(evidence)
    if shared and different > 1.1 * len(evidence.ranks[0]):
        yield f"At least {shared:,} samples go to more than one rank, in place of others."


@advice("ranks-overlap", "08", f"If the ranks are to share the work: {SHARD_ONCE}")
def ranks_alike(evidence: Evidence) -> Messages:
    """under torchrun, with `training=True`: every rank gets all the samples"""
    if evidence.training and _shared_by_ranks(evidence)[0]:
        yield f"Each of the {len(evidence.ranks)} ranks gets the same samples."


def _shared_by_ranks(evidence: Evidence) -> tuple[int, int]:
    """How many samples are on several ranks beyond what is meant, and how many there are in all."""
    ranks, tail = evidence.ranks, getattr(evidence.loader, "batch_size", 0) or 1
    if len(ranks) < 2:
        return 0, 0
    shares = [samples[:-tail] for samples in ranks]  # the last batch may be filled with repeats
    repeats = sum(len(share) - len(set(share)) for share in shares)  # as when drawing by weight
    shared = sum(len(set(share)) for share in shares) - len(set().union(*shares))
    at_once = sum(len(step) - len(set(step)) for step in zip(*shares, strict=False))
    is_repeated_augmentation = hasattr(evidence.sampler, "num_replicas") and 2 * at_once > shared
    is_meant = shared < max(FEWEST_SHARED, 2 * len(ranks) * repeats) or is_repeated_augmentation
    return 0 if is_meant else shared, len(set().union(*ranks))
