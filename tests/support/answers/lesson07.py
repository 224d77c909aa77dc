import random

import numpy as np
import torch

DRAW = "torch.rand(shape, device=batch.device)"
RANDOM_MASK = "torch.rand(len(images), 1, 1, device=images.device) < 0.5"
FILL = "images.masked_fill(rows[:, None, :, None] & columns[:, None, None, :], 0)"
INSIDE = "(rows[:, None, :, None] & columns[:, None, None, :])"


def gain_by_transposing(batch, low, high):
    return (batch.movedim(0, -1) * batch.new_empty(len(batch)).uniform_(low, high)).movedim(-1, 0)


def gain_in_a_loop(batch, low, high):
    return torch.stack([sample * random.uniform(low, high) for sample in batch])


def together_by_indexing(images, masks):
    chosen, images, masks = (
        torch.rand(len(images), device=images.device) > 0.5,
        images.clone(),
        masks.clone(),
    )
    images[chosen], masks[chosen] = images[chosen].flip(3), masks[chosen].flip(2)
    return [images, masks]


def together_in_a_loop(images, masks):
    pairs = [
        (i.flip(-1), m.flip(-1)) if np.random.rand() < 0.5 else (i, m)
        for i, m in zip(images, masks, strict=True)
    ]
    return tuple(map(torch.stack, zip(*pairs, strict=True)))


def erase_by_a_mask_for_each_sample(images, tops, lefts, size):
    rows, columns = (torch.arange(n, device=images.device) for n in images.shape[2:])
    masks = [
        ((rows >= top) & (rows < top + size))[:, None] & (columns >= left) & (columns < left + size)
        for top, left in zip(tops, lefts, strict=True)
    ]
    return images * ~torch.stack(masks)[:, None]


def erase_by_vmap(images, tops, lefts, size):
    def one(image, top, left):
        down, across = rows - top, columns - left
        return image * ~((down >= 0) & (down < size) & (across >= 0) & (across < size))

    rows, columns = torch.meshgrid(
        *(torch.arange(n).to(images.device) for n in images.shape[2:]), indexing="ij"
    )
    return torch.vmap(one)(images, tops, lefts)


def erase_by_indexing(images, tops, lefts, size):
    steps, result = torch.arange(size, device=images.device), images.clone()
    rows = (tops[:, None] + steps).clamp(max=images.shape[2] - 1)
    columns = (lefts[:, None] + steps).clamp(max=images.shape[3] - 1)
    samples = torch.arange(len(images), device=images.device)
    result[samples[:, None, None], :, rows[:, :, None], columns[:, None]] = 0
    return result


WRONG = {
    "07-gain": [
        ("[len(batch)] +", "[1] +", "shares one factor"),
        ("rand(shape,", "rand(len(batch),", "varies within a sample"),
        ("(batch.ndim - 1)", "3", "For a batch of shape (2000, 9)"),
        (", device=batch.device", "", "mix devices"),
        ("batch * (low", "batch.cpu() * (low", "mix devices"),
        (lambda batch, low, high: gain_by_transposing(batch.cpu(), low, high), "not be on the batch's device"),
        (lambda batch, low, high: gain_by_transposing(torch.tensor(batch.numpy()), low, high), "NumPy can read only"),
        ("(high - low)", "high", "your factors run"),
        ("low + (high - low)", "0.5 + 1.0", "With low=0.8 and high=1.2"),
        (DRAW, f"{DRAW} ** 2", "not uniformly distributed"),
        (DRAW, f"{DRAW}.round()", "not uniformly distributed"),
        (DRAW, "torch.randperm(len(batch)).view(shape) / len(batch)", "the same factors"),
        ("    shape =", "    torch.manual_seed(1)\n    shape =", "the same factors"),
        ("batch * (low", "batch.mul_(low", "changed its input"),
    ],
    "07-together": [
        ("torch.where(flipped, masks", "torch.where(torch.rand(flipped.shape) < 0.5, masks", "no longer fit"),
        ("len(images), 1, 1", "1, 1, 1", "shares one random choice"),
        ("< 0.5", "< 2", "You flipped 2,000 of 2,000"),
        ("< 0.5", "< 0", "You flipped 0 of 2,000"),
        ("< 0.5", "< 0.3", "about half"),
        (RANDOM_MASK, "torch.arange(len(images)).view(-1, 1, 1) % 2 == 0", "the same samples"),
        ("flip(-1)", "flip(-2)", "left to right"),
        ("masks.flip(-1), masks)", "masks.flip(-1), masks).float()", "has dtype torch.float32"),
    ],
    "07-erase": [
        ("tops, lefts, size)", "lefts, tops, size)", "swapped the axes"),
        ("< size", "<= size", "one pixel too large"),
        ("(down < size)", "(down <= size)", "you erased"),
        ("None] & columns", "None] | columns", "you erased"),
        ("< size", "< 10", "you erased"),
        ("masked_fill(", "masked_fill_(", "changed its input"),
        (", device=images.device", "", "mix devices"),
        ("    down =", "    if tops.max() < 0:\n        return images\n    down =", "as an `if` does"),
        (erase_by_a_mask_for_each_sample, "the more samples"),
        (FILL, f"torch.cat([c * ~{INSIDE} for c in images.split(1, 1)], 1)", "the more channels"),
        ("(down >= 0) & (down < size)", "sum(down == n for n in range(size)) > 0", "the more rows and columns"),
    ],
}  # fmt: skip

RIGHT = {
    "07-gain": [
        gain_by_transposing,
        gain_in_a_loop,
        (DRAW, "torch.from_numpy(__import__('numpy').random.rand(*shape)).to(batch.device)"),
        (DRAW, "torch.tensor([torch.rand(1, device=batch.device).item() for _ in batch]).to(batch).view(shape)"),
    ],
    "07-together": [
        together_by_indexing,
        together_in_a_loop,
        (RANDOM_MASK, "(torch.randperm(len(images)) < len(images) // 2).view(-1, 1, 1)"),
    ],
    "07-erase": [
        erase_by_vmap,
        erase_by_indexing,
        (FILL, f"images.clone().index_put_(({INSIDE}.expand_as(images),), images.new_zeros(()))"),
    ],
}  # fmt: skip
