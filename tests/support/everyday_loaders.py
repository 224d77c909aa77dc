"""Training loaders with everyday mistakes, in several forms each, and healthy ones that look alike."""

import io
import random
from collections import Counter
from functools import cache, lru_cache, partial

import numpy as np
import soundfile
import torch
import torchaudio
from datasets import Dataset
from PIL import Image, ImageOps
from torch.utils.data import (
    DataLoader,
    DistributedSampler,
    IterableDataset,
    Subset,
    WeightedRandomSampler,
    default_collate,
    get_worker_info,
)
from torchvision import transforms, tv_tensors
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional as F
from transformers import ViTImageProcessor, Wav2Vec2FeatureExtractor, WhisperFeatureExtractor

import feedlab
from sample_files import saved

SIDE, COUNT = 36, 96
MEAN, STD = np.float32([0.42, 0.38, 0.33]), np.float32([0.21, 0.19, 0.2])
normalise, flip = (
    v2.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
    v2.RandomHorizontalFlip(),
)


@cache
def sorted_photos():
    """Brightened, so that they are more like daylight. Six classes, one after another."""
    files = sorted(feedlab.sample_path("sky").glob("train/*/*.jpg"))[::2][:COUNT]
    return torch.stack(
        [F.adjust_gamma(F.resize(feedlab.read_image(f), [SIDE] * 2), 0.6) for f in files]
    )


def photo(n):
    return sorted_photos()[n % COUNT]


def label(n):
    return n // 16


def hwc(n):
    return photo(n).permute(1, 2, 0).contiguous().numpy()


def pil(n):
    return Image.fromarray(hwc(n))


def by_hand(pixels):
    return (pixels - MEAN) / STD


class Rows(torch.utils.data.Dataset):
    def __init__(self, row, length=COUNT):
        self.row, self.length = row, length

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        return self.row(index)


def rows(row, length=COUNT, batch_size=8, **options):
    options.setdefault("shuffle", "sampler" not in options)
    return DataLoader(Rows(row, length), batch_size, **options)


def images(make, **options):
    return rows(lambda n: (make(n), label(n)), **options)


def usual(n):
    return normalise(flip(photo(n)) / 255)


def still(n):
    """For an image whose targets are not flipped."""
    return normalise(photo(n) / 255)


def unzipped(samples):
    return tuple(zip(*samples, strict=True))


def ids(n):
    return photo(n)[0] // 64


def boxes(n, side=SIDE):
    return side * torch.tensor([[0.1, 0.2, 0.6, 0.9], [0.4, 0.3, 0.95, 0.7]])[: n % 3]


@cache
def clip_files():
    return sorted(feedlab.sample_path("speech").glob("test/*/*"))[:32]


def clip(n, dtype="float32", length=6000):
    return soundfile.read(clip_files()[n], length, dtype=dtype, fill_value=0)[0]


def at_16k(n):
    return torchaudio.functional.resample(torch.from_numpy(clip(n)), 8000, 16000).numpy()


def extracted(make, extractor=Wav2Vec2FeatureExtractor, **settings):
    extract = partial(extractor(**settings), sampling_rate=16000, return_tensors="pt")
    return rows(make, 32, collate_fn=extract)


def tagged(n, form="JPEG"):
    tags = Image.Exif()
    tags[0x0112] = 8
    return Image.open(io.BytesIO(saved(pil(n), form, exif=tags)))


def turned_by_hand(n):
    image = tagged(n)
    return image.rotate(90, expand=True) if image.getexif().get(0x0112) == 8 else image


def in_place_numpy(**options):
    held = np.stack([hwc(n) for n in range(COUNT)]).astype(np.float32)

    def row(n):
        held[n] /= 255
        return flip(torch.tensor(held[n]).permute(2, 0, 1))

    return images(row, **options)


def stored_back():
    held = [{"image": pil(n)} for n in range(COUNT)]

    def row(n):
        held[n]["image"] = transforms.ToTensor()(held[n]["image"])
        return held[n]

    return rows(row)


def cached_and_changed():
    load = lru_cache(None)(lambda n: photo(n) / 255)
    return images(lambda n: load(n).sub_(0.5))


def erased_in_place():
    held = sorted_photos() / 255
    return images(lambda n: v2.RandomErasing(1, inplace=True)(held[n]))


def boxes_converted_in_place():
    notes = [{"bbox": [2, 3, 4, 5]} for _ in range(COUNT)]

    def row(n):
        notes[n]["bbox"][2] += notes[n]["bbox"][0]
        return {"image": usual(n), "box": torch.tensor(notes[n]["bbox"])}

    return rows(row)


def filled_on_first_read():
    held, reads = torch.zeros(COUNT, 3, SIDE, SIDE), Counter()

    def row(n):
        reads[n] += 1
        if reads[n] == 1:
            held[n] = photo(n) / 255
        return held[n] + np.random.default_rng().normal(0, 0.01)

    return images(row)


def through_one_buffer():
    buffer = torch.zeros(3, SIDE, SIDE)
    return images(lambda n: buffer.copy_(usual(n)).clone())


def reseeded(n):
    np.random.seed(n)
    return photo(n) / 255 + np.random.normal(0, 0.02)


class Files(IterableDataset):
    def __init__(self, shards, shuffle=True):
        self.shards, self.shuffle = np.array_split(np.arange(COUNT), shards), shuffle

    def __iter__(self):
        worker = get_worker_info()
        for shard in self.shards[worker.id :: worker.num_workers] if worker else self.shards:
            for n in random.sample(list(shard), len(shard)) if self.shuffle else shard:
                yield {"image": usual(n), "label": label(n)}


def hub_stream(shards):
    table = Dataset.from_dict({"n": range(COUNT)}).to_iterable_dataset(shards)
    return table.shuffle(seed=0).map(lambda row: {"image": usual(row["n"])})


def four_of_each():
    return [
        16 * kind + n
        for _ in range(12)
        for kind in random.sample(range(6), 2)
        for n in random.sample(range(16), 4)
    ]


FAULTS = {
    "one-class-batches": [
        lambda: images(usual, shuffle=False),
        lambda: images(usual, shuffle=False, batch_size=48),
        lambda: images(usual, shuffle=False, batch_size=2),
        lambda: rows(lambda n: {"scan": usual(n), "species": 5 - label(n)}, shuffle=False),
        lambda: rows(lambda n: {"x": torch.rand(4), "label": "ab"[n // 5000]}, 10_000, shuffle=False),
        lambda: DataLoader(Files(6), 8),
    ],
    "few-samples": [
        lambda: images(usual, sampler=WeightedRandomSampler([1, 2, 3, 4, 5, 6], 6)),
        lambda: images(usual, sampler=[n % 5 for n in range(COUNT)]),
        lambda: rows(lambda n: (usual(7), label(n))),
        lambda: rows(lambda n: (v2.RandomResizedCrop(24)(usual(7)), label(n))),
        lambda: rows(lambda n: {"audio": clip(3)}),
    ],
    "blank-samples": [
        lambda: images(lambda n: usual(n) if n != 40 else torch.zeros(3, SIDE, SIDE)),
        lambda: images(lambda n: normalise(F.to_image(pil(n) if n % 9 else Image.new("RGB", (SIDE, SIDE))) / 255)),
        lambda: images(lambda n: hwc(n) if n % 12 else np.full_like(hwc(n), 128)),
        lambda: rows(lambda n: {"waveform": clip(n) * bool(n % 5), "label": n % 2}, 32),
    ],
    "normalised-twice": [
        lambda: images(lambda n: normalise(usual(n))),
        lambda: images(lambda n: by_hand(by_hand(hwc(n) / np.float32(255)))),
        lambda: images(lambda n: (photo(n) / 127.5 - 1 - 0.5) / 0.5),
        lambda: images(lambda n: normalise(ViTImageProcessor(size={"height": 32, "width": 32})(pil(n), return_tensors="pt")["pixel_values"][0])),
        lambda: images(lambda n: v2.Compose([v2.Normalize([0.13], [0.31])] * 2)((photo(n)[:1] - 60.0).clamp(0) / 195)),
    ],
    "clipped": [
        lambda: images(lambda n: transforms.ColorJitter(0.4)(usual(n))),
        lambda: images(lambda n: v2.RandomApply([v2.ColorJitter(0, 0, 0.4)])(torch.from_numpy(by_hand(hwc(n) / np.float32(255))).permute(2, 0, 1))),
        lambda: images(lambda n: by_hand(hwc(n) / np.float32(255)).clip(0, 1)),
        lambda: images(lambda n: F.resize(usual(n), [30]).clamp(0, 1)),
        lambda: images(lambda n: v2.ColorJitter(0.3)(photo(n).float())),
    ],
    "scrambled-axes": [
        lambda: images(lambda n: normalise(flip(torch.from_numpy(hwc(n)).view(3, SIDE, SIDE) / 255))),
        lambda: images(lambda n: hwc(n)[:, :32].reshape(3, SIDE, 32)),
        lambda: images(lambda n: photo(n).numpy().reshape(SIDE, SIDE, 3)),
        lambda: images(lambda n: np.array(pil(n).convert("L").convert("RGB")).reshape(3, SIDE, SIDE)),
    ],
    "reads-change-data": [in_place_numpy, lambda: in_place_numpy(num_workers=2), stored_back, cached_and_changed, erased_in_place, boxes_converted_in_place],
    "constant-target": [
        lambda: rows(lambda n: (still(n), (ids(n) / 255).long())),
        lambda: rows(lambda n: {"pixel_values": still(n), "labels": (ids(n) / 255).long()}),
        lambda: rows(lambda n: {"img": still(n), "segMap": transforms.ToTensor()(Image.fromarray(ids(n).numpy()))}),
        lambda: rows(lambda n: {"image": usual(n), "label": int(label(n) / 10)}),
    ],
    "boxes-outside": [
        lambda: rows(lambda n: (still(n), {"boxes": boxes(n, 300)}), collate_fn=unzipped),
        lambda: rows(lambda n: {"image": still(n), "bbox": boxes(1, 64)[0]}),
        lambda: rows(lambda n: (still(n), boxes(2, 500))),
        lambda: rows(lambda n: {"image": still(n), "objects": tv_tensors.BoundingBoxes(boxes(2, 90), format="XYXY", canvas_size=(90, 90)), "gt_bboxes": boxes(2, 90)}),
    ],
    "audio-not-scaled": [
        lambda: extracted(lambda n: at_16k(n) * 2**15, WhisperFeatureExtractor, chunk_length=1),
        lambda: extracted(lambda n: at_16k(n) * 2**15, do_normalize=False),
        lambda: rows(lambda n: (clip(n, "int16").astype(np.float32), n % 2), 32),
        lambda: rows(lambda n: torchaudio.transforms.Spectrogram()(torch.from_numpy(clip(n, "int16")).float()).log1p(), 32),
    ],
    "sampling-rate": [
        lambda: extracted(lambda n: clip(n) / np.abs(clip(n)).max()),
        lambda: extracted(lambda n: 0.5 * clip(n)[random.randrange(1, 999) :][:4000] + np.random.normal(0, 1e-4, 4000)),
    ],
    "exif-ignored": [
        lambda: images(lambda n: np.array(v2.RandomRotation(20)(tagged(n)))),
        lambda: images(lambda n: np.array(ImageOps.mirror(tagged(n, "WEBP").convert("RGB")))),
    ],
    "rescaled-twice": [
        lambda: rows(lambda n: {"specimen": normalise(photo(n) / 255 / 255)}),
        lambda: rows(lambda n: {"flowers": photo(n) / 255 / 255}),
    ],
}  # fmt: skip

ADVICE = {
    "no-randomness": [lambda: images(reseeded), lambda: images(photo, num_workers=1)],
    "same-order": [
        lambda: images(usual, sampler=DistributedSampler(range(COUNT), 2, 1)),
        lambda: images(usual, sampler=random.sample(range(COUNT), COUNT)),
        lambda: DataLoader(hub_stream(1), 8),
    ],
    "idle-workers": [
        lambda: DataLoader(Files(1), 8, num_workers=2),
        lambda: DataLoader(hub_stream(1), 8, num_workers=2),
        lambda: images(usual, batch_size=COUNT, num_workers=2),
    ],
    "padding": [
        lambda: rows(lambda n: {"input_values": np.pad(clip(n), (0, 17_000))}, 32),
        lambda: rows(lambda n: torch.cat([torch.rand(20 + n % 9, 40), torch.full((70, 40), -11.5)])[:90]),
    ],
}  # fmt: skip

HEALTHY = {
    "the usual": lambda: images(usual),
    "a dummy label": lambda: rows(lambda n: (usual(n), 0)),
    "a subset of one class": lambda: DataLoader(Subset(Rows(lambda n: {"image": usual(n), "label": label(n)}), range(16)), 4, True),
    "rare positives": lambda: rows(lambda n: (usual(n), int(n < 3))),
    "four of each of two classes": lambda: images(usual, sampler=four_of_each()),
    "each sample three times": lambda: images(usual, sampler=np.random.permutation(COUNT).repeat(3).tolist()),
    "sorted by length": lambda: rows(lambda n: (torch.rand(50 + label(n)), 50 + label(n)), shuffle=False),
    "one task for each batch": lambda: rows(lambda n: {"image": usual(n), "task": label(n)}, shuffle=False),
    "a random patch for any index": lambda: rows(lambda _: (usual(n := random.randrange(COUNT)), label(n))),
    "a shuffled stream": lambda: DataLoader(Files(1), 8),
    "TrivialAugment, on dark images": lambda: images(lambda n: normalise(v2.TrivialAugmentWide()(photo(n) // 3) / 255)),
    "RandAugment on floats": lambda: images(lambda n: normalise(v2.RandAugment()(photo(n) / 255))),
    "strong jitter, and no normalising": lambda: images(lambda n: v2.ColorJitter(0.8, 0.8, 0.8)(photo(n) / 255)),
    "noise that is clipped": lambda: images(lambda n: v2.GaussianNoise(sigma=0.3)(photo(n) / 255)),
    "noise after normalising": lambda: images(lambda n: usual(n) + 0.7 * torch.randn(3, SIDE, SIDE)),
    "each image standardised": lambda: images(lambda n: (photo(n) - photo(n).float().mean()) / photo(n).float().std()),
    "bright pages with their own statistics": lambda: images(lambda n: (1 - photo(n) // 2 * photo(n).gt(150) / 128 - 0.93) / 0.12),
    "normalised, and undone": lambda: images(lambda n: F.normalize((photo(n) - 40.0).clamp(0) / 255, [0.5], [0.5]) / 2 + 0.5),
    "pure noise": lambda: images(lambda n: torch.randn(3, SIDE, SIDE)),
    "gradients": lambda: images(lambda n: torch.linspace(0, (n + 1) / COUNT, SIDE)[:, None].expand(3, SIDE, SIDE)),
    "empty slices of a scan": lambda: images(lambda n: photo(n)[:1] * (torch.arange(SIDE) < n - 6)[:, None] * (torch.arange(SIDE) < n - 6) / 255),
    "log-mel as an image": lambda: rows(lambda n: {"image": (torchaudio.transforms.Spectrogram()(torch.from_numpy(clip(n))) + 1e-5).log().expand(3, -1, -1)}, 32),
    "a class for silence": lambda: rows(lambda n: {"audio": clip(n) * bool(n % 4), "label": n % 4}, 32),
    "compact int16": lambda: rows(lambda n: {"audio": clip(n, "int16")}, 32),
    "microvolts": lambda: rows(lambda n: (200 * torch.randn(5000), n % 2)),
    "int16's range, standardised": lambda: extracted(lambda n: at_16k(n) * 2**15),
    "resampled, and quieter": lambda: extracted(lambda n: 0.7 * at_16k(n)),
    "masks": lambda: rows(lambda n: (still(n), ids(n).long())),
    "a rare mask": lambda: rows(lambda n: {"image": still(n), "mask": (ids(n) > 1) * (n == 9) / 1}),
    "masks of padding": lambda: rows(lambda n: {"image": usual(n), "pixel_mask": torch.zeros(SIDE, SIDE).long(), "mask": torch.ones(SIDE, SIDE)}),
    "a dark image as the target": lambda: rows(lambda n: {"image": still(n), "target": photo(n) // 2 / 255}),
    "boxes": lambda: rows(lambda n: (still(n), {"boxes": boxes(n), "labels": torch.ones(n % 3).long()}), collate_fn=unzipped),
    "boxes as shares": lambda: rows(lambda n: {"image": still(n), "boxes": boxes(2, 1)}),
    "boxes on a page's grid": lambda: rows(lambda n: {"pixel_values": still(n), "bbox": boxes(2, 1000), "input_ids": torch.arange(2) + n}),
    "turned by hand": lambda: images(lambda n: np.array(turned_by_hand(n))),
    "turned, and flipped": lambda: images(lambda n: np.array(flip(ImageOps.exif_transpose(tagged(n).convert("RGB"))))),
    "a cache that fills, counts, and fresh randomness": filled_on_first_read,
    "a buffer that is reused": through_one_buffer,
    "in place, on a copy": lambda: images(lambda n: F.normalize(photo(n) / 255, [0.5], [0.5], inplace=True)),
    "CutMix": lambda: images(usual, collate_fn=lambda some: v2.CutMix(num_classes=6)(*default_collate(some))),
}  # fmt: skip
