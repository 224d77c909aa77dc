"""Loaders in the style of training repositories: files, OpenCV, masks, boxes and pairs of splits."""

import random
import shutil
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import torch
import torchaudio
from PIL import Image, ImageDraw
from torch.utils.data import DataLoader, Subset, SubsetRandomSampler, TensorDataset
from torchvision import transforms, tv_tensors
from torchvision.datasets import CocoDetection, ImageFolder
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional as F

import feedlab
from everyday_loaders import at_16k, clip, label, normalise, photo, rows, unzipped, usual

COUNT, WIDTH, HEIGHT = 40, 96, 72
IDS = (1, 7, 15)
KEPT = tempfile.TemporaryDirectory()
ROOT = Path(KEPT.name)
floats = v2.Compose([v2.ToImage(), v2.ToDtype(torch.float32, scale=True)])
TRAINING = v2.Compose(
    [v2.ToImage(), v2.RandomResizedCrop(40, (0.3, 1)), v2.RandomHorizontalFlip(), floats, normalise]
)
CENTRE = v2.Compose([v2.Resize(44), v2.CenterCrop(40), floats])
EVALUATION = v2.Compose([CENTRE, normalise])


@cache
def scene(n):
    """Coloured ellipses on a textured ground, a palette mask with a void outline, and corners."""
    rng = np.random.default_rng(n)
    ground = rng.integers(0, 140, (9, 12, 3)) + rng.integers(0, 100, 3)
    image = Image.fromarray(ground.astype(np.uint8)).resize((WIDTH, HEIGHT))
    mask, corners = Image.new("P", image.size), []
    mask.putpalette([(91 * value + 40) % 256 for value in range(768)])
    for number in IDS:
        x, y = rng.integers(0, WIDTH - 30), rng.integers(0, HEIGHT - 24)
        corners.append([x, y, x + rng.integers(18, 30), y + rng.integers(16, 24)])
        ImageDraw.Draw(image).ellipse(corners[-1], tuple(255 * rng.integers(0, 2, 3)), "black")
        ImageDraw.Draw(mask).ellipse(corners[-1], number, 255)
    image.save(ROOT / f"{n}.png")
    mask.save(ROOT / f"{n}-mask.png")
    return str(ROOT / f"{n}.png"), str(ROOT / f"{n}-mask.png"), torch.tensor(corners).float()


def on_scenes(row, **options):
    for n in range(COUNT):
        scene(n)
    return rows(row, COUNT, **options)


def with_statistics(mean, std):
    transform = v2.Compose([CENTRE, v2.Normalize(mean, std)])
    return DataLoader(folder("train", transform), 8, shuffle=True)


def segmentation(change):
    def row(n):
        image, mask = change(Image.open(scene(n)[0]), Image.open(scene(n)[1]))
        return floats(image), torch.tensor(np.asarray(mask)).long().squeeze()

    return on_scenes(row)


def together(transform):
    return lambda image, mask: transform(image, tv_tensors.Mask(np.array(mask)))


def detection(change):
    def row(n):
        image, boxes = change(Image.open(scene(n)[0]), scene(n)[2].clone())
        return floats(image), {"boxes": boxes}

    return on_scenes(row, collate_fn=unzipped)


def as_boxes(corners):
    return tv_tensors.BoundingBoxes(corners, format="XYXY", canvas_size=(HEIGHT, WIDTH))


def as_sizes(corners):
    return torch.cat([corners[:, :2], corners[:, 2:] - corners[:, :2]], 1)


def with_opencv(change):
    return on_scenes(lambda n: (change(cv2.imread(scene(n)[0])), n % 2))


def to_rgb(image):
    return cv2.cvtColor(image, cv2.COLOR_BGR2RGB)


def coco(to_corners):
    root = feedlab.sample_path("scenes")

    def prepared(image, objects):
        boxes = to_corners(torch.tensor([one["bbox"] for one in objects]).float().reshape(-1, 4))
        return floats(image), {"boxes": boxes}

    dataset = CocoDetection(root, root / "annotations.json", transforms=prepared)
    return DataLoader(Subset(dataset, range(24)), 8, True, collate_fn=unzipped)


def yolo(numbered):
    def collate(samples):
        boxes = [
            torch.cat([torch.full((3, 2), n * numbered), b / 96], 1)
            for n, (_, b) in enumerate(samples)
        ]
        return torch.stack([image for image, _ in samples]), torch.cat(boxes)

    return on_scenes(lambda n: (floats(Image.open(scene(n)[0])), scene(n)[2]), collate_fn=collate)


class Padded:
    def __init__(self, images):
        self.tensors, self.mask = torch.stack(images), torch.zeros(len(images), 36, 36).bool()


@dataclass(slots=True)
class Slotted:
    images: list


def in_a_class(kind, make):
    return rows(make, collate_fn=lambda images: (kind(images), [0, 1] * (len(images) // 2)))


def mel(rate):
    return torchaudio.transforms.MelSpectrogram(rate, n_mels=20)


def clips(make):
    return rows(lambda n: (make(n), n % 2), 32)


@cache
def classes(name, *, without=None, copy=False):
    for number, kind in enumerate(("ant", "bee", "cat")):
        (folder := ROOT / f"{name}-{without}-{copy}" / kind).mkdir(parents=True)
        for n in range(number, COUNT, 3):
            shutil.copy(scene(n + COUNT * (name == "test"))[0], folder / f"{n}.png")
    if without:
        shutil.rmtree(folder.parent / without)
    if copy:
        shutil.copy(scene(5)[0], folder / "renamed.png")
    return folder.parent


def folder(name, transform, **options):
    return ImageFolder(classes(name, **options), transform)


def relabelled(change):
    dataset = folder("train", TRAINING)
    files, labels = zip(*dataset.samples, strict=True)
    dataset.samples = list(zip(files, change(labels), strict=True))
    return DataLoader(dataset, 8, True)


def against(validation, train=None):
    return DataLoader(train or folder("train", TRAINING), 8, True), DataLoader(validation, 8)


def by_samplers(first, second):
    dataset = folder("train", EVALUATION)
    return [DataLoader(dataset, 8, sampler=SubsetRandomSampler(rows)) for rows in (first, second)]


def in_memory(first, second):
    return against(*(TensorDataset(torch.stack([*map(photo, some)])) for some in (second, first)))


flip, crop = v2.RandomHorizontalFlip(), v2.RandomCrop(56)
moves = v2.Compose([v2.RandomResizedCrop(64, (0.5, 1)), flip, v2.ColorJitter(0.3, 0.3, 0.3, 0.05)])
FAULTS = {
    "mask-values": [
        lambda: segmentation(lambda i, m: (i.resize((64, 64)), Image.fromarray(np.array(m)).resize((64, 64)))),
        lambda: segmentation(lambda i, m: (i.resize((64, 64)), cv2.resize(np.array(m), (64, 64), None))),
        lambda: segmentation(lambda i, m: (i.resize((60, 60)), F.resize(F.pil_to_tensor(m), [60, 60]))),
        lambda: segmentation(lambda i, m: (i, m.convert("L"))),
        lambda: segmentation(lambda i, m: (i, m.convert("RGB").getchannel(1))),
        lambda: segmentation(lambda i, m: (i, transforms.ToTensor()(m).long())),
    ],
    "target-misplaced": [
        lambda: segmentation(lambda i, m: (flip(i), m)),
        lambda: segmentation(lambda i, m: (i, flip(m))),
        lambda: segmentation(lambda i, m: (crop(i), crop(m))),
        lambda: segmentation(lambda i, m: together(crop)(flip(i), m)),
        lambda: segmentation(lambda i, m: (i, F.vertical_flip(m))),
        lambda: segmentation(lambda i, m: (i, m.resize((HEIGHT, WIDTH)))),
        lambda: detection(lambda i, b: (flip(i), b)),
    ],
    "box-format": [lambda: detection(lambda i, b: (i, as_boxes(as_sizes(b))))],
    "constant-target": [lambda: yolo(numbered=0.0)],
    "channel-order": [lambda: with_opencv(TRAINING), lambda: on_scenes(lambda n: TRAINING(to_rgb(np.array(Image.open(scene(n)[0])))))],
    "statistics-swapped": [
        lambda: rows(lambda n: F.normalize((photo(n) - 30.0).clamp(0) / 255, normalise.std, normalise.mean)),
        lambda: with_statistics([0.267, 0.256, 0.276], [0.507, 0.487, 0.441]),
    ],
    "not-finite": [lambda: in_a_class(Padded, lambda n: usual(n) * torch.nan), lambda: in_a_class(Slotted, lambda n: usual(n) / 0)],
    "rescaled-twice": [lambda: in_a_class(Padded, lambda n: normalise(photo(n) / 255 / 255))],
    "one-class-batches": [lambda: rows(lambda n: (usual(n), 0.9 * torch.eye(6)[label(n)] + 0.1 / 6), shuffle=False)],
    "sampling-rate": [
        lambda: clips(lambda n: mel(16_000)(torch.from_numpy(clip(n)))),
        lambda: clips(lambda n: torchaudio.compliance.kaldi.fbank(torch.from_numpy(clip(n))[None])),
        lambda: clips(lambda n: torchaudio.functional.resample(torch.from_numpy(clip(n)), 48_000, 16_000)),
    ],
    "blank-samples": [lambda: clips(lambda n: torch.from_numpy(clip(n)) * (random.random() < 0.2))],
    "wrong-labels": [lambda: relabelled(lambda labels: random.sample(labels, COUNT)), lambda: relabelled(lambda labels: [n + 1 for n in labels])],
}  # fmt: skip
ADVICE = {
    "audio-not-scaled": [lambda: clips(lambda n: torchaudio.compliance.kaldi.fbank(32_768 * torch.from_numpy(at_16k(n))[None]))],
    "channel-order": [lambda: with_opencv(lambda image: flip(floats(image)))],
    "not-rescaled": [lambda: rows(lambda n: flip(photo(n)).float())],
    "axes-swapped": [
        lambda: with_opencv(lambda image: cv2.resize(to_rgb(image), (48, 64))),
        lambda: with_opencv(lambda image: to_rgb(image).transpose(2, 1, 0).copy()),
    ],
    "box-format": [lambda: detection(lambda i, b: (i, as_sizes(b))), lambda: detection(lambda i, b: (i, b[:, [1, 0, 3, 2]]))],
    "target-misplaced": [
        lambda: on_scenes(lambda n: (floats(Image.open(scene(n)[0])), np.array(Image.open(scene((n + 1) % COUNT)[1])))),
        lambda: coco(lambda boxes: torch.cat([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]], 1) / 2),
    ],
    "text-cut": [lambda: rows(lambda n: (usual(n), " ".join(random.choices(["a", "red", "nebula"], k=20))[:30]))],
}  # fmt: skip
HEALTHY = {
    "masks that move with their images": lambda: segmentation(together(moves)),
    "masks under rotation and padding": lambda: segmentation(together(v2.Compose([v2.RandomRotation(15), v2.RandomCrop(80, padding=12), flip]))),
    "a palette's colours, mapped to classes": lambda: segmentation(lambda i, m: (i, np.array(m.convert("RGB"))[..., 0] == 57)),
    "a mask through ToTensor, and back": lambda: segmentation(lambda i, m: (i, (255 * transforms.ToTensor()(m)).round())),
    "OpenCV's nearest neighbour": lambda: segmentation(lambda i, m: (i.resize((64, 64)), cv2.resize(np.array(m), (64, 64), interpolation=cv2.INTER_NEAREST))),
    "boxes that move with their images": lambda: detection(lambda i, b: moves(i, as_boxes(b))),
    "COCO's boxes as corners": lambda: coco(lambda boxes: torch.cat([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]], 1)),
    "YOLO's table of boxes": lambda: yolo(numbered=1.0),
    "OpenCV, turned to RGB": lambda: with_opencv(lambda image: TRAINING(to_rgb(image))),
    "OpenCV, reversed by a slice": lambda: with_opencv(lambda image: TRAINING(image[..., ::-1].copy())),
    "a batch class with a mask of padding": lambda: in_a_class(Padded, usual),
    "a filter bank at the file's rate": lambda: clips(lambda n: mel(8000)(torch.from_numpy(clip(n)))),
    "a filter bank after resampling": lambda: clips(lambda n: mel(16_000)(torch.from_numpy(at_16k(n)))),
    "a change of speed": lambda: clips(lambda n: torchaudio.functional.resample(torch.from_numpy(clip(n)), 8800, 8000)),
    "the statistics of a dark set": lambda: with_statistics([0.15, 0.12, 0.1], [0.25, 0.22, 0.2]),
    "a mean that is only subtracted": lambda: with_statistics(normalise.mean, [1.0] * 3),
    "a folder of classes": lambda: relabelled(list),
}  # fmt: skip
PAIRS = {
    "split-overlap": [
        lambda: against(Subset(folder("train", EVALUATION), range(25, 40)), Subset(folder("train", TRAINING), range(30))),
        lambda: against(folder("test", EVALUATION, copy=True)),
        lambda: by_samplers(range(30), range(28, 40)),
        lambda: in_memory(range(40), range(38, 60)),
    ],
    "split-skew": [
        lambda: against(folder("test", CENTRE)),
        lambda: against(folder("test", v2.Compose([CENTRE, v2.Normalize([0.4815, 0.4578, 0.4082], [0.2686, 0.2613, 0.2758])]))),
        lambda: against(folder("test", v2.Compose([CENTRE, lambda image: image.flip(0)])), folder("train", CENTRE)),
    ],
    "random-validation": [lambda: against(folder("test", TRAINING)), lambda: against(folder("test", v2.Compose([flip, EVALUATION])))],
    "split-labels": [lambda: against(folder("test", EVALUATION, without="ant"))],
}  # fmt: skip
HEALTHY_PAIRS = {
    "two folders with the same file names": lambda: against(folder("test", EVALUATION)),
    "the last class is missing": lambda: against(folder("test", EVALUATION, without="cat")),
    "training has erasing and jitter": lambda: against(folder("test", EVALUATION), folder("train", v2.Compose([floats, moves, normalise, v2.RandomErasing(value="random")]))),
    "two parts of one folder": lambda: by_samplers(range(30), range(30, 40)),
    "two parts of one array": lambda: in_memory(range(40), range(40, 60)),
}  # fmt: skip
