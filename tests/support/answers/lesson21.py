import numpy as np
import torch


def by_the_last_marker(ids, begin, end):
    places = torch.arange(len(ids))
    last_begin, last_end = (
        torch.where(ids == one, places, -1).cummax(0).values for one in (begin, end)
    )
    return ids.where((last_begin > last_end).roll(1) & (places > 0), -100)


def by_share_kept(shape, shapes):
    ratios = np.array([shape[0] / shape[1] * width / height for height, width in shapes])
    return np.array(shapes)[np.minimum(ratios, 1 / ratios).argmax()]


def by_difference(shape, shapes):
    return min(shapes, key=lambda other: abs(shape[0] / shape[1] - other[0] / other[1]))


def by_difference_of_widths(shape, shapes):
    return min(shapes, key=lambda other: abs(shape[1] / shape[0] - other[1] / other[0]))


def by_sorting(ids, mask):
    order = mask.argsort(dim=1, stable=True)
    return ids.gather(1, order), mask.gather(1, order)


WRONG = {
    "21-answers": [
        ("if inside:", "if inside and token != end:", "has the label -100"),
        ("(inside and token != end)", "inside", "should have -100"),
        ("if inside:", "if inside or token == begin:", "should have -100"),
    ],
    "21-bucket": [(by_difference, "loses less"), (by_difference_of_widths, "loses less"), ("min(shapes, key=distance)", "shapes.index(min(shapes, key=distance))", "not one of")],
    "21-left": [
        ("return moved,", "return ids.flip(1),", "your `ids` is"),
        ("mask.flip(1)", "mask", "your `mask` is"),
        ("(mask == 0)", "(ids == ids[1, -1])", "your `ids` is"),
    ],
}  # fmt: skip
RIGHT = {
    "21-answers": [by_the_last_marker, ("torch.full_like(ids, -100)", "torch.tensor([-100] * len(ids))")],
    "21-bucket": [by_share_kept, ("min(shapes, key=distance)", "list(sorted(shapes, key=distance)[0])")],
    "21-left": [by_sorting, ("row.roll(shift)", "torch.cat([row[len(row) - shift :], row[: len(row) - shift]])")],
}  # fmt: skip
