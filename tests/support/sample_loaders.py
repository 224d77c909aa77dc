"""Loaders for `diagnose`: healthy ones of many kinds, and ones with a seeded fault."""

import io
import itertools
import random
from collections import namedtuple
from functools import cache, partial

import numpy as np
import soundfile
import torch
from accelerate.data_loader import prepare_data_loader
from datasets import Array3D, ClassLabel, Dataset, Features
from datasets.distributed import split_dataset_by_node
from PIL import Image, ImageOps
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset, default_collate
from torchaudio.functional import resample
from torchvision.transforms import v2
from transformers import ViTImageProcessor, Wav2Vec2FeatureExtractor, WhisperFeatureExtractor

import feedlab
from feedlab import recipes
from sample_files import saved, tone

IMAGENET = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}
processor = ViTImageProcessor(size={"height": 32, "width": 32}, **IMAGENET)
normalise = v2.Normalize(*IMAGENET.values())
wav2vec2 = Wav2Vec2FeatureExtractor()
OWN = np.random.default_rng(0)
Pair = namedtuple("Pair", "x y")


@cache
def photos():
    sky = feedlab.load("sky")["test"]["image"]
    return torch.stack([feedlab.read_image(image.resize((32, 32))) for image in sky])


class Samples:
    def __init__(self, make):
        self.make, self.photos = make, photos()

    def __len__(self):
        return len(self.photos)

    def __getitem__(self, index):
        return self.make(self.photos[index])


class Stream(torch.utils.data.IterableDataset):
    def __init__(self, make, *, split, shuffle=False):
        self.make, self.split, self.shuffle, self.photos = make, split, shuffle, photos()

    def __iter__(self):
        worker, order = torch.utils.data.get_worker_info(), list(range(len(self.photos)))
        order = order[worker.id :: worker.num_workers] if worker and self.split else order
        for index in random.sample(order, len(order)) if self.shuffle else order:
            yield self.make(self.photos[index], index)


def each(make, **options):
    return DataLoader(Samples(make), 8, **options)


def whole(change, **options):
    return each(torch.clone, collate_fn=partial(collate_then, change), **options)


def collate_then(change, samples):
    return change(default_collate(samples))


def process(images, **options):
    return processor(images, return_tensors="pt", **options)


def speech(prepare, name="speech"):
    def extract(rows):
        clips = [prepare(*soundfile.read(clip["path"], dtype="float32")) for clip in rows["audio"]]
        return wav2vec2(clips, sampling_rate=16000, padding=True, return_tensors="pt")

    return DataLoader(feedlab.load(name)["test"].take(16).with_transform(extract), 4)


def to_16k(samples, rate):
    return resample(torch.from_numpy(samples), rate, 16000).numpy()


def two_ranks(loader, **options):
    return prepare_data_loader(loader, num_processes=2, process_index=0, **options)


def ids():
    return Dataset.from_dict({"id": range(64)})


def stored_photos(**options):
    features = Features(image=Array3D((3, 32, 32), "uint8"), label=ClassLabel(num_classes=400))
    rows = {"image": photos().numpy(), "label": [300] * len(photos())}
    return Dataset.from_dict(rows, features).with_format("torch", **options)


def sideways():
    tags = Image.Exif()
    tags[0x0112] = 6
    return Image.open(io.BytesIO(saved(v2.functional.to_pil_image(photos()[0]), "JPEG", exif=tags)))


def wrapped(transform):
    return recipes.OnDevice(each(lambda p: {"image": p / 255}), "cpu", {"image": transform})


def own_noise(photo):
    return photo + torch.from_numpy(OWN.normal(size=photo.shape)).float()


def own_flip(photo):
    return photo.flip(-1) if OWN.random() < 0.5 else photo


def numpy_noise(photo):
    return photo + torch.from_numpy(np.random.normal(size=photo.shape)).float()


def reseed_own(worker):
    global OWN
    OWN = np.random.default_rng(torch.initial_seed())


def with_id(photo, index):
    return {"image": photo, "label": index % 2, "id": index}


def with_own_noise(photo, index):
    return {"image": photo, "noise": torch.from_numpy(OWN.normal(size=5))}


def noisy_with_id(photo, index):
    return {"image": numpy_noise(photo), "id": index}


def with_position(photo, index):
    return {"image": photo, "frame_index": index // 2}


def with_count(calls, photo):
    return photo, next(calls)


def as_tokens(photo, index):
    return {"label": index % 2, "input_ids": photo[0, 16].long()}


def unzipped(samples):
    return tuple(zip(*samples, strict=True))


def mixup(images):
    share = torch.rand(())
    return share * images / 255 + (1 - share) * images.roll(1, 0) / 255


def late_nan():
    yield from [torch.ones(4, 3)] * 99
    yield torch.tensor([[1, 2, torch.nan]])


flip, flips = v2.RandomHorizontalFlip(), recipes.flips
two = {"num_workers": 2}

HEALTHY = {
    "evaluation": lambda: whole(process),
    "evaluation in workers": lambda: whole(process, **two),
    "uint8 tuples": lambda: DataLoader(TensorDataset(photos(), torch.arange(56)), 8, shuffle=True),
    "batches of one": lambda: DataLoader(photos() / 255),
    "dark": lambda: each(lambda p: normalise(p // 64 / 255)),
    "all but black": lambda: each(lambda p: normalise(p // 128 / 255)),
    "dark, and resized": lambda: each(lambda p: normalise(v2.functional.resize(p // 64 / 255, [48]))),
    "dark 16-bit": lambda: each(lambda p: p[:1] / 65535),
    "floats to 255": lambda: each(lambda p: p - 120.5),
    "binary masks": lambda: each(lambda p: (p[:1] > 100).float()),
    "pictures with empty masks": lambda: each(lambda p: (p / 255, torch.zeros(1, 32, 32))),
    "channels last, NumPy": lambda: [p.numpy() for p in photos().permute(0, 2, 3, 1).split(8)],
    "half precision": lambda: each(lambda p: Pair(normalise(p / 255).bfloat16(), 1)),
    "video": lambda: each(lambda p: flip(torch.stack([p] * 4)) / 255),
    "volumes": lambda: each(lambda p: p[None, :1].expand(1, 16, 32, 32) * 4.0 - 1000),
    "a flip for each sample": lambda: each(flip, **two),
    "a rare flip": lambda: each(v2.RandomHorizontalFlip(0.03), **two),
    "NumPy's global generator": lambda: each(numpy_noise, persistent_workers=True, **two),
    "a generator seeded in each worker": lambda: each(own_noise, worker_init_fn=reseed_own, **two),
    "a generator and no workers": lambda: each(own_noise),
    "a wrapper with a draw each": lambda: wrapped(flips),
    "mixup": lambda: whole(mixup),
    "a size for each batch": lambda: whole(v2.RandomResize(20, 40)),
    "two views": lambda: each(lambda p: [[flip(p), flip(p)], 0]),
    "detection": lambda: each(lambda p: (p / 255, {"boxes": torch.rand(2, 4)}), collate_fn=unzipped),
    "padded audio": lambda: speech(to_16k),
    "unpadded clips": lambda: DataLoader(torch.randn(64, 800), 16, collate_fn=list),
    "silence and log-mel": lambda: [{"input_features": torch.full((4, 80, 300), -1.5), "sampling_rate": [16000] * 4}],
    "one-channel waveforms": lambda: DataLoader(torch.randn(16, 1, 800) / 1000, 4),
    "token ids": lambda: DataLoader([{"input_ids": torch.arange(n, n + 9), "labels": -100, "text": "a"} for n in range(16)], 4),
    "additive masks": lambda: [{"attention_mask": torch.full((2, 1, 9, 9), -torch.inf)}],
    "a split stream": lambda: DataLoader(Stream(with_id, split=True), 4, **two),
    "a Hub stream": lambda: DataLoader(ids().to_iterable_dataset(4), 4, **two),
    "an endless stream": lambda: (torch.rand(4, 3, 8, 8) for _ in itertools.count()),
    "sharded by prepare": lambda: two_ranks(DataLoader(range(64), 4, shuffle=True)),
    "sharded by a sampler": lambda: DataLoader(range(64), 4, sampler=DistributedSampler(range(64), 2, 0)),
    "batch_loader": lambda: feedlab.batch_loader(stored_photos(), 8, shuffle=True),
    "turned upright": lambda: each(lambda _: process(ImageOps.exif_transpose(sideways()))["pixel_values"][0]),
    "nine columns": lambda: DataLoader(TensorDataset(*torch.rand(9, 32).double()), 8),
    "super-resolution": lambda: each(lambda p: {"lr": p[:, ::2, ::2] / 255, "sr": p / 127.5 - 1}),
    "one-shot episodes": lambda: each(lambda p: {"query": p / 255, "support": p[None] / 255}),
    "faint spectrograms": lambda: [torch.rand(4, 1, 32, 32) * 0.004],
    "positions in a split stream": lambda: DataLoader(Stream(with_position, split=True), 4, **two),
    "a dataset that counts its calls": lambda: each(partial(with_count, itertools.count()), **two),
    "unusual dtypes": lambda: [(photos().to(torch.uint32), photos().to(torch.float8_e5m2), np.ones(3, np.longdouble))],
    "sparse and meta": lambda: [{"a": torch.eye(3).to_sparse(), "b": torch.empty(2, 3, 9, 9, device="meta"), "c": None}],
}  # fmt: skip

FAULTY = [
    ("rescaled-twice", lambda: whole(lambda p: process(p / 255))),
    ("rescaled-twice", lambda: whole(lambda p: ViTImageProcessor()(p / 255, return_tensors="pt"))),
    ("rescaled-twice", lambda: each(lambda p: (p / 255 / 255, 0))),
    ("rescaled-twice", lambda: each(lambda p: v2.RandomErasing(1)(normalise(p / 255 / 255)))),
    ("rescaled-twice", lambda: each(lambda p: normalise(p / 255) / 255)),
    ("rescaled-twice", lambda: each(lambda p: (p / 255 / 255, {}), collate_fn=unzipped)),
    ("rescaled-twice", lambda: each(lambda p: ([p / 255 / 255] * 2, 0))),
    ("list-of-tensors", lambda: DataLoader([{"input_ids": [1] * 20, "label": 0}] * 64, 32)),
    ("samples-per-worker", lambda: DataLoader(Stream(as_tokens, split=False, shuffle=True), 4, **two)),
    ("not-rescaled", lambda: each(lambda p: normalise(p.float()))),
    ("collapsed", lambda: each(lambda p: v2.ToDtype(torch.float32, scale=True)(p.long()))),
    ("collapsed", lambda: each(lambda p: normalise(v2.ToDtype(torch.float32, scale=True)(p.long())))),
    ("collapsed", lambda: each(lambda p: {"image": (p / 255).byte()})),
    ("image-mode", lambda: each(lambda p: process(v2.functional.to_pil_image(p).quantize())["pixel_values"][0])),
    ("image-mode", lambda: each(lambda p: np.array(Image.fromarray(p[0].numpy().astype("uint16") * 257).convert("RGB")))),
    ("exif-ignored", lambda: each(lambda _: process(sideways())["pixel_values"][0])),
    ("stray-axis", lambda: each(lambda p: dict(process(p)))),
    ("stray-axis", lambda: each(lambda _: dict(wav2vec2(np.arange(99.0), sampling_rate=16000, return_tensors="pt")))),
    ("not-finite", lambda: each(lambda p: p.float().log())),
    ("not-finite", late_nan),
    ("list-of-tensors", lambda: DataLoader(Dataset.from_dict({"input_values": np.ones((8, 99))}), 4)),
    ("list-of-tensors", lambda: each(lambda p: (p[:, :4, :4].tolist(), 0))),
    ("list-of-tensors", lambda: DataLoader([[0.5] * 99] * 8, 4)),
    ("label-overflow", lambda: DataLoader(stored_photos(dtype=torch.uint8), 8)),
    ("sampling-rate", lambda: speech(lambda samples, rate: samples)),
    ("sampling-rate", lambda: speech(lambda samples, rate: samples[:9000], "commands")),
    ("sampling-rate", lambda: [{"audio": torch.rand(2, 99), "sampling_rate": torch.tensor([8000, 16000])}]),
    ("stereo-as-batch", lambda: each(lambda _: wav2vec2(soundfile.read(io.BytesIO(tone(16000, channels=2)))[0].T, sampling_rate=16000, return_tensors="pt")["input_values"])),
    ("audio-cut", lambda: DataLoader([np.ones(31 * 16000)], collate_fn=partial(WhisperFeatureExtractor(), sampling_rate=16000, return_tensors="pt"))),
    ("shared-augmentation", lambda: whole(flip)),
    ("shared-augmentation", lambda: whole(lambda p: numpy_noise(v2.RandomCrop(24)(p)), **two)),
    ("shared-augmentation", lambda: wrapped(v2.RandomCrop(24))),
    ("repeated-across-workers repeated-across-epochs", lambda: each(own_noise, **two)),
    ("repeated-across-workers repeated-across-epochs", lambda: each(own_flip, **two)),
    ("repeated-across-workers repeated-across-epochs", lambda: each(v2.Compose([own_noise, flip]), **two)),
    ("repeated-across-workers", lambda: each(own_noise, persistent_workers=True, **two)),
    ("repeated-across-workers", lambda: DataLoader(Stream(with_own_noise, split=True), 4, **two)),
    ("repeated-across-epochs", lambda: each(numpy_noise, worker_init_fn=np.random.seed, **two)),
    ("samples-per-worker", lambda: DataLoader(Stream(with_id, split=False), 4, **two)),
    ("samples-per-worker", lambda: DataLoader(Stream(with_id, split=False), None, **two)),
    ("samples-per-worker", lambda: DataLoader(Stream(noisy_with_id, split=False, shuffle=True), 4, **two)),
    ("sharded-twice", lambda: two_ranks(DataLoader(range(64), 4, sampler=DistributedSampler(range(64), 2, 0)))),
    ("sharded-twice", lambda: two_ranks(DataLoader(split_dataset_by_node(ids().to_iterable_dataset(4), 0, 2), 4))),
    ("empty", lambda: DataLoader(range(3), 4, drop_last=True)),
]  # fmt: skip
