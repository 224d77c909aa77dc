import itertools
import math

import numpy as np
import torch
from datasets import ClassLabel, Dataset, Features, List, Value

VECTOR = List(Value("uint8"), length=784)


def flat_from_dict(dataset):
    columns = {
        "label": dataset["label"][:],
        "pixels": [list(i.tobytes()) for i in dataset["image"]],
    }
    return Dataset.from_dict(columns, Features(label=dataset.features["label"], pixels=VECTOR))


def flat_by_casting(dataset):
    dataset.set_format("numpy")
    flat = dataset.map(lambda rows: {"pixels": rows["image"].reshape(-1, 784)}, batched=True)
    return flat.remove_columns("image").cast_column("pixels", VECTOR).with_format("torch")


def flat_with_fixed_names(dataset):
    return flat_from_dict(dataset).cast_column(
        "label",
        ClassLabel(names=["boot", "hat", "scarf", "tie"][: dataset.features["label"].num_classes]),
    )


def gather_by_sorting(views, indices):
    order = np.argsort(indices)
    chunks, rows = np.divmod(indices[order], len(views[0]))
    return np.concatenate([views[c][rows[chunks == c]] for c in np.unique(chunks)])[
        np.argsort(order)
    ]


def gather_by_ranges(views, indices):
    batch, start = np.zeros_like(views[0], shape=(len(indices), *views[0].shape[1:])), 0
    for view in views:
        (places,) = np.nonzero((start <= indices) & (indices < start + len(view)))
        batch[places] = view.take(indices[places] - start, axis=0)
        start += len(view)
    return batch


def gather_with_torch(views, indices):
    chunks, rows = np.divmod(indices, len(views[0]))
    parts = [torch.from_numpy(view[rows[chunks == number]]) for number, view in enumerate(views)]
    return torch.cat(parts)[np.argsort(chunks, kind="stable").argsort()].numpy()


def pay_off_by_counting(convert, before, after):
    if after < before:
        return next(n for n in itertools.count() if convert + n * after < n * before)


WRONG = {
    "04-flat-list": [
        ('features=Features(pixels=vector, label=dataset.features["label"]),', "", "not a vector of fixed length"),
        ('Value("uint8")', 'Value("float32")', "should hold uint8"),
        ('dataset.features["label"]', 'Value("int64")', "Your `label` is a Value"),
        (flat_with_fixed_names, "names=['ant'"),
        ("]).reshape(784)", "]).T.reshape(784)", "column by column"),
        ("]).reshape(784)", "])[::-1].reshape(784)", "values differ"),
        (".reshape(784)}", '.reshape(784), "label": 0}', "Your labels are [0, 0"),
        ("dataset.map(", "dataset.take(6).map(", "of 11 rows, you return one of 6"),
        ('remove_columns="image",', "", "still a column"),
        (lambda dataset: dataset.remove_columns("image").map(lambda row: {"pixels": row["image"]}), "raised KeyError"),
    ],
    "04-gather": [
        ("return batch", "return batch[np.argsort(chunks)]", "wrong order"),
        (", views[0].dtype", "", "dtype float64"),
        ("views[0].dtype", "np.uint8", "not float32"),
        ("view[rows[here]]", "views[0][rows[here]]", "wrong rows"),
        ("np.divmod(indices, len(views[0]))", "np.divmod(indices, 10)", "raised IndexError"),
        ("return batch", "return batch.squeeze()", "is (5,), but should be (1, 5)"),
        ("return batch", "indices %= len(views[0])\n    return batch", "changed `indices`"),
        ("return batch", "return np.concatenate(views)[indices]", "copy the whole dataset"),
        ("return batch", "return torch.cat([torch.tensor(v) for v in views])[indices].numpy()", "copy the whole dataset"),
        ("return batch", "return torch.vstack([torch.tensor(v) for v in views]).numpy()[indices]", "copy the whole dataset"),
        ("return batch", "return np.stack([views[c][r] for c, r in zip(chunks, rows)])", "still loop"),
    ],
    "04-pay-off": [
        (" + 1", "", "still slower"),
        (" + 1", " + 2", "Fewer epochs are enough"),
        ("int(convert // (before - after)) + 1", "int(np.ceil(convert / (before - after)))", "only equal"),
        ("int(convert // (before - after)) + 1", "convert / (before - after)", "a whole number"),
        ("after >= before", "after == before", "never saves time"),
        (lambda c, b, a: next((n for n in range(1000) if c + n * a < n * b), None), "saves time in the end"),
    ],
}  # fmt: skip

RIGHT = {
    "04-flat-list": [flat_from_dict, flat_by_casting],
    "04-gather": [gather_by_sorting, gather_by_ranges, gather_with_torch],
    "04-pay-off": [
        pay_off_by_counting,
        ("int(convert // (before - after)) + 1", "np.floor(convert / (before - after)) + 1"),
        lambda c, b, a: torch.tensor(math.floor(c / (b - a) + 1)) if b > a else None,
    ],
}  # fmt: skip
