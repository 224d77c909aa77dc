"""Faults in which samples come, and in what order."""

from torch.utils.data import DistributedSampler, WeightedRandomSampler

from feedlab.diagnosis.evidence import Evidence
from feedlab.diagnosis.parts import STREAM, is_a, is_prepared, parts_of
from feedlab.diagnosis.rules.registry import BY_CHANCE, Messages, Tailored, advice, at_least, fault

SMALLEST_BATCH = 4  # a smaller one is often of one class
SHORTEST_RUN, FEWEST_SORTED = 4, 32  # samples of a class, and in all
OTHER_CLASSES = 0.25  # of the samples from all over the epoch
REPEATS = 8  # times that each sample comes, on average: repeated augmentation takes 3
FEW = 16  # different samples
BLANK_SHARE = 0.01  # of the samples
ZEROED_LEVELS, ZEROED_SHARE = 2, 0.2  # a mask's value and the padding's; and of the clips
MOSTLY_FLAT, FAINT = 0.9, 0.03  # of a sample's values, and of the widest span


@fault(
    "reads-change-data",
    "10",
    "Copy a sample before you change it, and drop `inplace=True`. Then load your data again.",
)
def reads_change_data(evidence: Evidence) -> Messages:
    """a sample that is read again with the same draws differs, and so does the data in memory"""
    if name := evidence.changed_by_reading:
        harm = "So each epoch would change the data further. The test has changed a few samples."
        if evidence.workers:
            harm = "Each worker changes its own copy, which persistent workers would go on using."
        yield f"Read again with the same draws, `{name}` differed, as did the memory. {harm}"


@fault("blank-samples", "10", "Let a failed read raise, and take such files out beforehand.")
def blank_samples(evidence: Evidence) -> Messages:
    """some inputs have one value throughout, and the others are far from that; or a fifth of the clips are zeroed"""
    seen = evidence.seen
    zeroed = [one for one in seen.samples if one.levels <= ZEROED_LEVELS]
    is_sound = not seen.pictures and (
        seen.sound in seen.tensors or evidence.calls.audio.decoded_rates
    )
    sounding = {one.label for one in seen.samples if one.levels > ZEROED_LEVELS}
    is_a_class = sounding and not {one.label for one in zeroed} & {None, *sounding}
    if is_sound and len(zeroed) >= max(2, ZEROED_SHARE * len(seen.samples)) and not is_a_class:
        found = f"{len(zeroed):,} of {len(seen.samples):,} clips in `{seen.input}` are zeroed."
        yield Tailored(
            found, "Keep masks within each clip's length. Let a failed read raise.", "17"
        )
    blank = [sample for sample in seen.samples if sample.span == 0]
    others = [sample for sample in seen.samples if sample.span > 0]
    if not blank or not others:
        return
    # Dark images, empty slices and strong augmentation give nearly blank samples too.
    widest = max(sample.span for sample in others)
    nearly = sum(one.commonest > MOSTLY_FLAT or one.span < FAINT * widest for one in others)
    apart = len(blank) >= max(2, BLANK_SHARE * len(others), 2 * nearly)
    low, high = seen.columns[seen.input].range or (0, 0)
    unnormalised = seen.pictures and low < 0 and any(sample.is_zero for sample in blank)
    labels = {sample.label for sample in blank}
    silence_class = not seen.pictures and not labels & {-1, *(one.label for one in others), None}
    has_no_image = seen.tokens.rows and len(seen.columns[seen.input].shape) == 5  # tiles are padded
    exempt = (
        silence_class or has_no_image or (high <= 1 and "int" in seen.columns[seen.input].dtype)
    )
    in_colour = seen.pictures and seen.pictures.channels == 3
    if (apart or (unnormalised and (in_colour or not nearly))) and not exempt:
        yield f"{len(blank):,} of {len(seen.samples):,} samples of `{seen.input}` are blank."


@fault("few-samples", "12", "See that `__getitem__` uses its index.")
def few_samples(evidence: Evidence) -> Messages:
    """the sampler keeps to a few samples, or different indices give the same input"""
    seen, order, spread = evidence.seen, evidence.order, evidence.spread
    if order:
        size, sampler = len(evidence.loader.dataset), evidence.sampler
        fix = "Give the sampler a weight for each sample, such as `1 / counts[labels]`."
        if isinstance(sampler, WeightedRandomSampler) and len(sampler.weights) < size:
            found = f"The sampler has {len(sampler.weights):,} weights for {size:,} samples"
            yield Tailored(f"{found}, and never draws the others.", fix, "12")
        if order.different * REPEATS <= min(size, order.draws):
            found = f"{order.draws:,} draws reach only {order.different:,} of the {size:,} samples."
            yield Tailored(found, fix, "12")
    varied = [sample for sample in seen.samples if sample.span > 0]
    inputs, labelled = {one.mark for one in varied}, {(one.mark, one.label) for one in varied}
    has_few = 0 < len(inputs) <= FEW and len(inputs) * REPEATS <= len(varied) and len(varied) >= FEW
    if has_few and (evidence.training or len(labelled) > len(inputs)):
        yield f"{len(varied):,} samples of `{seen.input}` have only {len(inputs)} value(s)."
    is_real = varied and seen.pictures and not seen.pictures.is_noise  # dummy data is only draws
    if is_real and spread and len(set(spread.inputs)) == 1 and len(set(spread.labels)) > 1:
        found = f"With the same draws, {len(spread.inputs)} indices gave the same `{seen.input}`"
        yield f"{found}, though their labels differ."


@fault(
    "one-class-batches",
    "10",
    "Pass `shuffle=True`, or a sampler that shuffles. For a stream, shuffle the shards too.",
)
def one_class_batches(evidence: Evidence) -> Messages:
    """with `training=True`: batches have one class far more often than by chance, or come sorted"""
    seen, total = evidence.seen, evidence.seen.classes.total()
    if not evidence.training or not total:
        return
    batches = [(size, classes) for size, classes in seen.class_runs if size >= SMALLEST_BATCH]
    pure = sum(classes == 1 for _, classes in batches)
    if batches and 2 * pure >= len(batches):
        size = min(size for size, _ in batches)
        chance = sum((count / total) ** size for count in seen.classes.values())
        if at_least(pure, len(batches), min(chance, 1)) < BY_CHANCE:
            yield f"In {pure} of {len(batches)} batches, `{seen.labels}` has a single class."
    runs = sum(count >= SHORTEST_RUN for count in seen.classes.values())
    if seen.classes_rise and total >= FEWEST_SORTED and runs >= max(2, len(seen.classes) / 2):
        yield f"`{seen.labels}` comes sorted, one class after another."
    elsewhere = evidence.spread.labels if evidence.spread else []
    others = sum(label not in seen.classes for label in elsewhere)
    if len(seen.classes) == 1 and total >= FEWEST_SORTED and others >= OTHER_CLASSES * FEW:
        yield f"The first {total:,} samples have one class in `{seen.labels}`. Others come later."


@fault("sharded-twice", "08", "Shard once: let `prepare` do it, or do not prepare this loader.")
def sharded_twice(evidence: Evidence) -> Messages:
    """a prepared loader holds a `DistributedSampler`, or a stream that was split by node"""
    for part in (part for one in filter(is_prepared, evidence.parts) for part in parts_of(one)):
        if isinstance(part, DistributedSampler):
            shards, by = part.num_replicas, "A `DistributedSampler`"
        elif is_a(part, STREAM) and part._distributed:
            shards, by = part._distributed.world_size, "`split_dataset_by_node`"
        else:
            continue
        if shards > 1:
            yield (
                f"{by} gives each rank 1/{shards} of the data, and `prepare` shares that out. "
                f"On {shards} ranks, {1 - 1 / shards:.0%} of the samples are missed in each epoch."
            )


@advice("same-order", "08", "Shuffle, so that each epoch makes other batches.")
def same_order(evidence: Evidence) -> Messages:
    """with `training=True`: two epochs begin with the same samples"""
    order = evidence.order
    if not evidence.training or not (evidence.starts_alike or (order and order.repeats)):
        return
    found = "Two epochs began with the same samples, in the same order."
    inside = [evidence.sampler, evidence.loader.batch_sampler, evidence.loader.dataset]
    if not any(hasattr(part, "set_epoch") for part in inside):
        yield found
    elif not any(map(is_prepared, evidence.parts)):  # a prepared loader calls it
        fix = "Shuffle, and call `set_epoch(epoch)` before each epoch. Your loop may do so."
        yield Tailored(found, fix, "08")
