import torch
from torch.nn.functional import pad
from torchvision import tv_tensors


def flip_a_copy(boxes, width):
    flipped = boxes.clone()
    flipped[:, [0, 2]] = width - boxes[:, [2, 0]]
    return flipped


def flip_in_place(boxes, width):
    boxes[:, [0, 2]] = width - boxes[:, [2, 0]]
    return boxes


def pad_each(maps):
    height, width = torch.tensor([one.shape for one in maps]).amax(0).tolist()
    padded = [pad(m, (0, width - m.shape[1], 0, height - len(m)), value=255) for m in maps]
    return torch.stack(padded).long()


def slivers_by_hand(target, least):
    keep = [n for n, mask in enumerate(target["masks"]) if mask.count_nonzero() >= least]
    size = target["boxes"].canvas_size
    return {
        "boxes": tv_tensors.BoundingBoxes(target["boxes"][keep], format="XYXY", canvas_size=size),
        "masks": tv_tensors.Mask(target["masks"][keep]),
        "labels": target["labels"][keep],
    }


def coco_by_hand(target, image_id):
    found = []
    for (x1, y1, x2, y2), label in zip(target["boxes"].tolist(), target["labels"], strict=True):
        box, area = (x1, y1, x2 - x1, y2 - y1), (x2 - x1) * (y2 - y1)
        found.append({"bbox": box, "area": area, "category_id": int(label) - 1, "iscrowd": 0})
    return {"annotations": found, "image_id": image_id}


WRONG = {
    "16-flip": [
        ("width - x2, y1, width - x1", "width - x1, y1, width - x2", "to the right of your x2"),
        ("width - x", "width - 1 - x", "these are edges"),
        (flip_in_place, "changed its input"),
    ],
    "16-pad": [
        ("width), 255)", "width), 0)", "it is background"),
        ("return padded", "return padded.byte()", "dtype torch.uint8"),
        ("place[: one.shape[0],", "place[-one.shape[0] :,", "top left corner"),
    ],
    "16-slivers": [
        (">= least", "> least", "objects [0, 2] should stay"),
        ("tv_tensors.wrap(target[key][keep], like=target[key])", "target[key][keep]", "of type BoundingBoxes"),
        ('target["labels"][keep]', 'target["labels"]', "Your 'labels' has 5 rows"),
    ],
    "16-coco": [
        ('"xywh"', '"xyxy"', "The XYXY box"),
        ("label - 1", "label", "The label"),
        ('target["labels"].tolist()', 'target["labels"]', "plain Python values"),
    ],
}  # fmt: skip
RIGHT = {
    "16-flip": [flip_a_copy, ("dim=1", "dim=-1")],
    "16-pad": [pad_each, ("width), 255)", "width), 255, dtype=torch.long)")],
    "16-slivers": [slivers_by_hand, ("sum(dim=(1, 2))", "flatten(1).sum(1)")],
    "16-coco": [coco_by_hand, ("math.prod(box[2:])", "int(box[2] * box[3])")],
}
