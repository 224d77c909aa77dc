import os
import random
import shutil
import tempfile

import numpy as np
import torch

DIGEST = "int.from_bytes(digest[:4])"


def position_by_ranges(step, samples, batch_size, ranks, drop_last):
    each = len(range(0, samples, ranks))
    batches = len(range(batch_size - 1 if drop_last else 0, each, batch_size))
    return [step // batches, step % batches]


def by_seed_sequence(seed, epoch, index):
    (number,) = np.random.SeedSequence([seed, epoch, index]).generate_state(1)
    return torch.Generator().manual_seed(int(number))


def by_pythons_random(seed, epoch, index):
    return torch.Generator().manual_seed(random.Random(f"{seed}/{epoch}/{index}").getrandbits(63))


def save_by_mkstemp(write, path):
    handle, name = tempfile.mkstemp(dir=path.parent)
    os.close(handle)
    try:
        write(name)
        shutil.move(name, path)
    finally:
        path.with_name(os.path.split(name)[1]).unlink(missing_ok=True)


def save_in_a_folder(write, path):
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        write(draft := path.parent / folder / path.name)
        draft.replace(path)


def save_by_copy(write, path):
    write(draft := path.with_suffix(".tmp"))
    shutil.copy(draft, path)
    draft.unlink()


def accuracy_by_unique(ids, hits):
    return hits[np.unique(ids, return_index=True)[1]].float().mean()


WRONG = {
    "15-position": [
        ("math.ceil(samples / ranks)", "samples // ranks", "A rank has 17 samples"),
        ("math.ceil(samples / ranks)", "samples", "ranks=2"),
        ("if drop_last else", "if False else", "drop_last=True"),
    ],
    "15-generator": [
        (DIGEST, "seed + epoch + index", "give the same random numbers."),
        (DIGEST, "(seed << 48) + (epoch << 32) + index", "lowest 32 bits"),
        (DIGEST, "seed * 1_000_000 + epoch * 1000 + index", "give the same random numbers."),
        (DIGEST, "seed * 1_000_003 + epoch * 10_007 + index", "give the same random numbers."),
        (DIGEST, 'hash(f"{seed} {epoch} {index}")', "different in every process"),
        ("{seed} {epoch} {index}", "{seed}{epoch}{index}", "give the same random numbers."),
        ("torch.Generator().manual_seed", "torch.manual_seed", "a global generator"),
    ],
    "15-save": [
        ('path.with_name(path.name + ".partial")', "path", "half a file"),
        ("write(temporary)", "path.unlink(missing_ok=True); write(temporary)", "is gone before"),
        ("temporary.replace(path)", "path.unlink(missing_ok=True); temporary.rename(path)", "For a moment"),
        (save_by_copy, "a copy can be interrupted"),
    ],
    "15-once": [
        ("ids.tolist()", "ids", "every repeat counted"),
        ("len(by_id)", "len(ids)", "Of 3 different ids"),
    ],
}  # fmt: skip
RIGHT = {
    "15-position": [position_by_ranges, ("math.ceil(samples / ranks)", "-(-samples // ranks)")],
    "15-generator": [by_seed_sequence, by_pythons_random, (DIGEST, "hash((seed, epoch, index))")],
    "15-save": [save_by_mkstemp, save_in_a_folder],
    "15-once": [accuracy_by_unique, lambda ids, hits: len(ids[hits].unique()) / len(ids.unique())],
}
