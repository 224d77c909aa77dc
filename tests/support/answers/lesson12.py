import copy

import numpy as np
import torch
from torch.utils.data import Subset

SHORTER = "min(right - left, bottom - top)"
PASTE = "images[..., top:bottom, left:right].roll(1, dims=0)"
SOFT = "(1 - share) * hard + share * hard.roll(1, dims=0)"
WEIGHTS = "[shares[label] / counts[label] for label in labels]"
SUBSET = "Subset(dataset, subset.indices)"


def reduction_by_logarithm(box, size):
    return 2 ** np.clip(np.floor(np.log2(min(box[2] - box[0], box[3] - box[1]) / size)), 0, 3)


def reduction_by_halving(box, size):
    factor = 8
    while factor > 1 and min(box[2] - box[0], box[3] - box[1]) < factor * size:
        factor //= 2
    return torch.tensor(factor)


def cut_mix_by_a_mask(images, labels, box, classes):
    mask = torch.zeros(images.shape[2:])
    mask[box[1] : box[3], box[0] : box[2]] = 1
    rows, share = torch.eye(classes, dtype=torch.float64)[labels], mask.mean()
    return [images.lerp(images.roll(1, 0), mask), rows * (1 - share) + rows.roll(1, 0) * share]


def cut_mix_in_a_loop(images, labels, box, classes):
    for _ in labels:
        result = cut_mix_by_a_mask(images, labels, box, classes)
    return result


def cut_mix_that_assigns_shares(images, labels, box, classes):
    share = (box[2] - box[0]) * (box[3] - box[1]) / images[0, 0].numel()
    soft, rows = torch.zeros(len(labels), classes), torch.arange(len(labels))
    soft[rows, labels], soft[rows, labels.roll(1)] = 1 - share, share
    return cut_mix_by_a_mask(images, labels, box, classes)[0], soft


def weights_as_a_tensor(labels, shares):
    labels = torch.tensor(labels)
    return 100 * torch.tensor(shares)[labels] / labels.bincount()[labels]


def weights_on_first_files(labels, shares):
    return [shares[label] * (labels.index(label) == n) for n, label in enumerate(labels)]


def by_deep_copy(subset, transform):
    subset = copy.deepcopy(subset)
    subset.dataset.transform = transform
    return subset


def by_shallow_copy_of_the_subset(subset, transform):
    subset = copy.copy(subset)
    subset.dataset.transform = transform
    return subset


def by_replacing_the_subsets_dataset(subset, transform):
    subset.dataset = copy.copy(subset.dataset)
    subset.dataset.transform = transform
    return subset


class Swapping:
    def __init__(self, subset, transform):
        self.subset, self.transform = subset, transform

    def __len__(self):
        return len(self.subset)

    def __getitem__(self, index):
        dataset = self.subset.dataset
        old, dataset.transform = dataset.transform, self.transform
        sample, dataset.transform = self.subset[index], old
        return sample


class OnTop(Swapping):
    def __getitem__(self, index):
        name, label = self.subset[index]
        return self.transform(name), label


WRONG = {
    "12-reduction": [
        (SHORTER, "max(right - left, bottom - top)", "too small"),
        (SHORTER, "min(right, bottom)", "too small"),
        (SHORTER, "right - left", "too small"),
        (">= size", "> size", "which is enough"),
        (">= size", ">= 224", "which is enough"),
        ("(2, 4, 8)", "(2, 4, 8, 16)", "not 1, 2, 4 or 8"),
        ("(2, 4, 8)", "range(2, 9)", "not 1, 2, 4 or 8"),
        ("default=1", "default=0", "not 1, 2, 4 or 8"),
    ],
    "12-cutmix": [
        (PASTE, PASTE.replace("(1,", "(-1,"), "comes from the next image"),
        (PASTE, PASTE.replace("roll(1, dims=0)", "flip(0)"), "is not right"),
        ("top:bottom, left:right", "left:right, top:bottom", "is not right"),
        ("images.clone()", "images", "changed its input"),
        (SOFT, "share * hard + (1 - share) * hard.roll(1, dims=0)", "shares are swapped"),
        (SOFT, "hard", "but should be"),
        (SOFT, "labels", "your batch of labels is (4,)"),
        ("images.shape[2] * images.shape[3]", "images.shape[2] ** 2", "Its label is"),
        ("one_hot(labels, classes)", "one_hot(labels)", "With 5 classes"),
        (cut_mix_that_assigns_shares, "Its label is"),
        (cut_mix_in_a_loop, "still loop"),
    ],
    "12-weights": [
        (WEIGHTS, "[shares[n] / max(counts[n], 1) for n in range(len(shares))]", "each class"),
        (WEIGHTS, "[shares[label] for label in labels]", "the probabilities [0.75, 0.25]"),
        (WEIGHTS, "[1 / counts[label] for label in labels]", "[0.333, 0.333, 0.333]"),
        ("in labels]", "in sorted(labels)]", "give the classes the probabilities"),
        (WEIGHTS, "[0 for label in labels]", "not all may be 0"),
        (WEIGHTS, "dict(enumerate(shares))", "a dict"),
        (weights_on_first_files, "more likely than others"),
    ],
    "12-own-transform": [
        ("copy.copy(subset.dataset)", "subset.dataset", "still share a transform"),
        (by_shallow_copy_of_the_subset, "still share a transform"),
        (by_replacing_the_subsets_dataset, "that you were given has changed"),
        (SUBSET, "dataset", "your result has 9"),
        (SUBSET, "Subset(dataset, sorted(subset.indices))", "but should be"),
        (SUBSET, "[dataset[n] for n in subset.indices]", "finished samples"),
        (OnTop, "centred augmented a7.jpg"),
        (lambda subset, transform: Subset(subset.dataset, subset.indices), "[('augmented a7"),
    ],
}

RIGHT = {
    "12-reduction": [reduction_by_logarithm, reduction_by_halving, ("shorter /", "shorter //")],
    "12-cutmix": [cut_mix_by_a_mask, (PASTE, "images.roll(1, 0)[:, :, top:bottom, left:right]")],
    "12-weights": [weights_as_a_tensor, (WEIGHTS, f"np.array({WEIGHTS}, np.float32)")],
    "12-own-transform": [by_deep_copy, Swapping],
}
