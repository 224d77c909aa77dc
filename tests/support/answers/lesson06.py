import numpy as np
import torch
from torch.utils.data import default_collate

BOXES = '[sample["boxes"] for sample in samples]'
NEEDED = "min(int(np.ceil(fetch_ms / step_ms)), cores)"
LAST_SHUFFLE = "rng.shuffle(batches)"


def collate_by_popping(samples):
    boxes = [sample.pop("boxes") for sample in samples]
    return {**default_collate(samples), "boxes": boxes, "count": len(boxes)}


def collate_by_zipping(samples):
    pixels, boxes = zip(*(sample.values() for sample in samples), strict=True)
    return {"boxes": boxes, "pixels": torch.cat([image[None] for image in pixels])}


def buckets_by_numpy(lengths, batch_size, rng):
    generator = np.random.default_rng(rng.getrandbits(64))
    order = generator.permutation(len(lengths))
    order = order[np.lexsort((-lengths[order], np.arange(len(order)) // (10 * batch_size)))]
    batches = np.split(order, range(batch_size, len(order), batch_size))
    return [batches[number] for number in generator.permutation(len(batches))]


def buckets_by_yielding(lengths, batch_size, rng):
    left, batches = rng.sample(range(len(lengths)), len(lengths)), []
    while left:
        pool, left = sorted(left[: 10 * batch_size], key=lengths.item), left[10 * batch_size :]
        batches += [tuple(pool[n : n + batch_size]) for n in range(0, len(pool), batch_size)]
    yield from sorted(batches, key=lambda _: rng.random())


WRONG = {
    "06-collate": [
        (BOXES, 'torch.cat([s["boxes"] for s in samples])', "should be a list"),
        ("in samples]}", 'in samples if len(sample["boxes"])]}', "even with no boxes"),
        (BOXES, '[box for s in samples for box in s["boxes"]]', "one for each sample"),
        (BOXES, f"{BOXES}[::-1]", "does not hold sample 0's boxes"),
        (BOXES, f"list(torch.nn.utils.rnn.pad_sequence({BOXES}, True))", "should be (3, 4)"),
        ("torch.stack", "torch.cat", "is (9, 4, 6)"),
        ('"pixels": pixels', '"pixels": pixels.squeeze()', "For 1 sample(s)"),
    ],
    "06-workers": [
        ("np.ceil", "np.round", "would not keep up"),
        ("int(np.ceil(fetch_ms / step_ms))", "fetch_ms // step_ms + 1", "One fewer"),
        ("), cores)", "), 999)", "more workers than there are cores"),
        ("), cores)", "), cores, 12)", "unused cores"),
        (NEEDED, "min(fetch_ms / step_ms, cores)", "a whole number"),
        (NEEDED, "cores", "One fewer"),
    ],
    "06-buckets": [
        (LAST_SHUFFLE, "", "Shuffle them at the end"),
        (LAST_SHUFFLE, "batches = [b for ten in pieces(batches, 10) for b in rng.sample(ten, len(ten))]", "still come together"),
        (LAST_SHUFFLE, "random.shuffle(batches)", "Take all randomness from `rng`"),
        (LAST_SHUFFLE, "random.Random(0).shuffle(batches)", "always came in the same position"),
        ("rng.shuffle(indices)", "", "Shuffle before you split"),
        ("rng.shuffle(indices)", "random.Random(0).shuffle(indices)", "With another `rng`, 101 of"),
        ("rng.shuffle(indices)", "rng.shuffle(lengths)", "changed `lengths`"),
        ("10 * batch_size", "len(lengths)", "sorting all the clips together"),
        ("10 * batch_size", "11 * batch_size", "sorting all the clips together"),
        ("10 * batch_size", "9 * batch_size", "2 of your batches overlap"),
        ("10 * batch_size", "120", "overlap"),
        (", key=lambda index: lengths[index]", "", "overlap in length"),
        ("return batches", "return [b for b in batches if len(b) == batch_size]", "indices are missing"),
        ("return batches", "return [lengths[b] for b in batches]", "a whole number"),
        ("), batch_size)", "), 8)", "hold 12 indices"),
    ],
}  # fmt: skip

RIGHT = {
    "06-collate": [collate_by_popping, collate_by_zipping],
    "06-workers": [
        (NEEDED, "np.clip(np.ceil(fetch_ms / step_ms), 1, cores)"),
        (NEEDED, "next((n for n in range(1, cores) if fetch_ms / n <= step_ms), cores)"),
        (NEEDED, "torch.tensor(fetch_ms / step_ms).ceil().clamp(max=cores).long()"),
    ],
    "06-buckets": [buckets_by_numpy, buckets_by_yielding],
}  # fmt: skip
