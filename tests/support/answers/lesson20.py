import numpy as np
import torch


def by_one_pass(count, pairs):
    groups = list(range(count))
    for first, second in pairs:
        groups[first] = groups[second] = min(groups[first], groups[second])
    return groups


def until_nothing_changes(count, pairs):
    groups = np.arange(count)
    for _ in range(count):
        for pair in map(list, pairs):
            groups[pair] = groups[pair].min()
    return groups


def with_index(labels, names, training_names):
    return torch.tensor([training_names.index(names[n]) if n >= 0 else n for n in labels])


def refusing_unused_names(labels, names, training_names):
    numbers = [training_names.index(name) for name in names]
    return [numbers[label] if label >= 0 else -1 for label in labels]


WRONG = {
    "20-groups": [(by_one_pass, "The lowest row"), ("low if group == high", "high if group == low", "linked to is 1")],
    "20-renumber": [
        ("-1 if label == -1 else numbers[names[label]]", "numbers[names[label]]", "you return"),
        ("{sorted(unknown)}", "of that name", "does not name"),
        (refusing_unused_names, "Training has every class"),
    ],
    "20-mismatch": [
        ("served.flip(0)", "served.flip(-1)", "reversed channels"),
        ("one.abs().mean()", "one.abs().max()", "one pixel changed"),
        ("one.abs().mean()", "one.mean().abs()", "you return 'same'"),
        ("image.std((1, 2), keepdim=True)", "image.std()", "for each channel"),
    ],
}  # fmt: skip
RIGHT = {
    "20-groups": [until_nothing_changes, ("return groups", "return tuple(groups)")],
    "20-renumber": [with_index, ("label == -1", "label < 0")],
    "20-mismatch": [("served.flip(0)", "served[[2, 1, 0]]"), ("keepdim=True)\n", "keepdim=True, correction=0)\n")],
}  # fmt: skip
