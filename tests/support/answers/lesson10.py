import math
import random
from collections import Counter
from itertools import islice

import numpy as np
import soundfile
import torch
from PIL import Image, ImageEnhance
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import (
    DataLoader,
    DistributedSampler,
    Sampler,
    Subset,
    WeightedRandomSampler,
    get_worker_info,
)
from torchaudio.transforms import Resample
from torchvision.transforms.v2 import functional as F

import feedlab


def in_a_cell(code):
    """The function `cure`, with names of its own that no worker could import."""
    names = {"__name__": "__main__"}
    exec(f"import numpy as np, torch\nfrom torch.utils.data import get_worker_info\n{code}", names)
    return names["cure"]


def not_rescaled_again(images, processor):
    return processor(images / 255, do_rescale=False, return_tensors="pt").pixel_values


def standardised_in_a_loop(images):
    rows = [(a - a.mean()) / a.std() if a.std() else a * 0 for a in images.numpy().astype(float)]
    return torch.tensor(np.stack(rows))


def asking_for_the_rate(files, extractor):
    clips = []
    for file in files:
        assert file.suffix in (".flac", ".wav")
        resample = Resample(soundfile.info(file).samplerate, extractor.sampling_rate)
        clips.append(resample(torch.tensor(soundfile.read(str(file))[0]).float()).numpy())
    rate = extractor.sampling_rate
    return extractor(clips, sampling_rate=rate, padding="longest", return_tensors="pt").input_values


def interpolated_one_by_one(files, extractor):
    rows, wanted = [], extractor.sampling_rate
    for samples, rate in map(soundfile.read, files):
        times = np.arange(len(samples) * wanted // rate) * rate / wanted
        clip = np.interp(times, np.arange(len(samples)), samples)
        rows.append(extractor(clip, sampling_rate=wanted, return_tensors="pt").input_values[0])
    return pad_sequence(rows, batch_first=True)


def with_read_audio(files, extractor):
    rate = extractor.sampling_rate
    clips = [np.asarray(feedlab.read_audio(file, rate)) for file in files]
    return extractor(clips, sampling_rate=rate, padding=True, return_tensors="pt").input_values


def turned(angles, **options):
    """Each image by its entry in `angles(count)`."""

    def cure(images):
        pairs = zip(images / 255, angles(len(images)), strict=False)
        return torch.stack([F.rotate(image, float(angle), **options) for image, angle in pairs])

    return cure


def turned_in_place_by_pillow(images):
    for place, image in enumerate(images):
        rotated = F.to_pil_image(image).rotate(random.uniform(-40, 40), Image.Resampling.BICUBIC)
        images[place] = F.pil_to_tensor(rotated)
    return images / 255


def spread(count):
    return torch.linspace(-40, 40, count)


def uniform(count):
    return np.random.uniform(-40, 40, count)


def noise_seeded_by(seed):
    return in_a_cell(f"""
rng = None
def cure(images):
    global rng
    worker = get_worker_info()
    rng = rng or np.random.default_rng({seed} if worker else None)
    batch = torch.stack(images)
    return batch + torch.from_numpy(rng.normal(0, 0.1, batch.shape)).float()
""")


OWN_GENERATOR = """
rng = np.random.default_rng(42)
def cure(images):
    return torch.stack(images) + torch.from_numpy(rng.normal(0, 0.1, (len(images), *images[0].shape)))
"""
IMPORTED_FROM_NUMPY = """
from numpy.random import normal
def cure(images):
    return torch.stack([image + torch.from_numpy(normal(0, 0.1, image.shape)) for image in images])
"""
IMPORTED_FROM_RANDOM = """
from random import getrandbits
def cure(images):
    batch = torch.stack(images)
    return torch.normal(batch, 0.1, generator=torch.Generator().manual_seed(getrandbits(60)))
"""


def this_worker():
    worker = get_worker_info()
    return (worker.id, worker.num_workers) if worker else (0, 1)


def in_runs_as_in_pytorchs_docs(rows):
    worker, workers = this_worker()
    size = math.ceil(len(rows) / workers)
    return iter(rows[worker * size : (worker + 1) * size])


def dealt_by_islice(rows):
    worker, workers = this_worker()
    return islice(rows, worker, None, workers)


def split_by_numpy(rows):
    worker, workers = this_worker()
    yield from np.array_split(np.array(rows), workers)[worker]


def by_a_sampler(dataset, rank, ranks, **options):
    sampler = DistributedSampler(dataset, ranks, rank, **{"shuffle": False, **options})
    return DataLoader(dataset, batch_size=8, sampler=sampler)


def by_a_subset(dataset, rank, ranks):
    own = range(len(dataset) * rank // ranks, len(dataset) * (rank + 1) // ranks)
    return DataLoader(Subset(dataset, own), 8)


def brightened_by(factor):
    def cure(image, mean, std):
        return F.normalize((image / 255 * factor()).clamp(max=1), mean, std)

    return cure


def brightened_by_pillow(image, mean, std):
    brighter = ImageEnhance.Brightness(F.to_pil_image(image)).enhance(random.uniform(0.7, 1.3))
    return torch.from_numpy((np.array(brighter) / 255 - mean) / std).movedim(2, 0)


def weighted_by_a_counter(dataset, labels):
    counts = Counter(labels.tolist())
    weights = [len(labels) / counts[label] for label in labels.tolist()]
    return DataLoader(dataset, 32, sampler=WeightedRandomSampler(weights, len(weights)))


class ClassFirst(Sampler):
    """Chooses a class, and then one of its samples."""

    def __init__(self, labels):
        self.classes = [np.flatnonzero(labels.numpy() == n) for n in np.unique(labels.numpy())]
        self.length = len(labels)

    def __iter__(self):
        return (int(random.choice(random.choice(self.classes))) for _ in range(self.length))


def unequal_within_a_class(dataset, labels):
    weights = 1.0 + 2 * (torch.arange(len(labels)) % 2)
    weights /= torch.bincount(labels, weights)[labels]
    return DataLoader(dataset, 32, sampler=WeightedRandomSampler(weights, len(weights)))


PERMUTED = ".permute(0, 3, 1, 2)"
JITTERED = "v2.ColorJitter(brightness=0.3)(image / 255)"
NORMALISED = "v2.Normalize(mean, std)(jittered)"
WEIGHTS = "1 / torch.bincount(labels)[labels]"
PROCESSED = 'processor(images, return_tensors="pt")["pixel_values"]'
DIVISOR = "floats.std(**each).clamp(min=1e-6)"
NOISE = "0.1 * torch.randn_like(batch)"
SHARE = "rows[worker.id :: worker.num_workers]"

WRONG = {
    "10-flat-loss": [
        ("return processor(images,", "processor.do_rescale = False; return processor(images / 255,", "switched off `do_rescale`"),
        ("processor(images,", "processor(images / 255,", "still divided by 255 twice"),
        ("processor(images,", "processor(images, do_rescale=False,", "nothing rescales"),
        ("processor(images,", "processor(images, do_normalize=False,", "not normalised"),
        (PROCESSED, "images / 127.5 - 1", "with a mean and a standard deviation of 0.5"),
        (PROCESSED, "torch.zeros(images.shape)", "They run from 0 to 0"),
        (PROCESSED, f"{PROCESSED}.flip(0)", "off by up to"),
        (PROCESSED, "images", "has dtype torch.uint8"),
    ],
    "10-cached": [
        ("images.float() / 255", "v2.functional.to_dtype(images, scale=True)", "the largest `int64`"),
        ("/ 255", "/ images.max()", "Only 255 should become 1"),
        ("/ 255", "/ 256", "and should be 0.9"),
        ("/ 255", "/ (255 if images.max() > 1 else 1)", "the value 1 became 1,"),
        ("/ 255", "/ (255 if images.dtype == torch.int64 else 1)", "In a batch of torch.uint8"),
        ("images.float()", "images.reshape(-1, 1, 28, 28)", "RuntimeError"),
    ],
    "10-stops": [
        (".clamp(min=1e-6)", "", "1 of your 16 samples hold values that are not finite"),
        (DIVISOR, "floats.std()", "from what the patient gives"),
        (DIVISOR, "floats.std(**each).clamp(min=1)", "values from 100 to 101"),
        (DIVISOR, "(floats.std(**each) + 1)", "from what the patient gives"),
        (DIVISOR, "(floats.std(**each) + 1e-2)", "values from 100 to 101"),
        (DIVISOR, f"-{DIVISOR}", "a standard deviation of 1.00. It differs"),
        ("(1, 2, 3)", "(2, 3)", "from what the patient gives"),
        ("images.float()", "images.float().flip(-1)", "from what the patient gives"),
        ("images.float()", "images.float() + torch.rand(images.shape) / 1000", "should become all zeros"),
        ("images.float()", "images[images.flatten(1).any(1)].float()", "Your result is (15, 1, 28, 28)"),
        (DIVISOR, "(floats.std(**each) + (floats.sum(**each) == 0))", "2 of your 16 samples"),
    ],
    "10-speech": [
        ("rate, wanted)", "wanted, wanted)", "as 880 Hz. That is the pitch of its samples"),
        ("rate, wanted)", "wanted, rate)", "as 1760 Hz"),
        ("rate, wanted)", "8000, wanted)", "a file at 22,050 Hz"),
        ("rate, wanted)", "read[0][1], wanted)", "a file at 8,000 Hz"),
        ("rate, wanted)", "rate, 16000)", "an extractor for 24,000 Hz"),
        ("in files]", "in sorted(files)]", "as 300 Hz"),
        ("in files]", "in files[:1]]", "one row of samples for each file"),
        ("padding=True", "padding=True, truncation=True, max_length=16000", "lasts 2.4 s, but ends after 1.00 s"),
        ("return extractor(clips,", "return Wav2Vec2FeatureExtractor(sampling_rate=wanted)(clips,", "`do_normalize=False`"),
        ("return extractor(clips,", "return Wav2Vec2FeatureExtractor(sampling_rate=wanted, do_normalize=False)(clips,", "`do_normalize=True`"),
    ],
    "10-lean": [
        (turned(lambda count: uniform(1).repeat(count)), "all have the same angle"),
        (lambda images: images / 255, "came back upright"),
        (turned(spread), "the same set of angles"),
        (turned(lambda count: spread(count)[torch.randperm(count)]), "the same set of angles"),
        (turned(lambda count: np.random.default_rng(0).uniform(-40, 40, count)), "the same set of angles"),
        (turned(lambda count: spread(count) * 0.95 + uniform(count) / 20), "a similar angle each time"),
        (turned(lambda count: uniform(count).repeat(2)), "different angles"),
        (turned(lambda count: np.sign(uniform(count)) * np.random.uniform(18, 40, count), interpolation=2), "uniformly distributed"),
        (turned(lambda count: np.random.normal(0, 20, count).clip(-40, 40)), "uniformly distributed"),
        ("RandomRotation(40)", "RandomRotation((0, 40))", "not by -40° to 40°"),
        ("RandomRotation(40)", "RandomRotation(30)", "not by -40° to 40°"),
        ("RandomRotation(40)", "RandomRotation(45)", "not by -40° to 40°"),
        ("images / 255", "images.float()", "scaled to 0..1"),
        ("images / 255", "images.flip(0) / 255", "keep its place"),
    ],
    "10-noise": [
        (NOISE, "0.1 * torch.randn(batch.shape, generator=torch.Generator().manual_seed(0))", "With no workers, two batches get the same"),
        (NOISE, "0.1 * torch.randn(batch.shape, generator=torch.Generator().manual_seed(get_worker_info().seed) if get_worker_info() else None)", "from the same worker"),
        (in_a_cell(OWN_GENERATOR), "Two workers get the same noise"),
        (noise_seeded_by("worker.id"), "two epochs get the same noise"),
        (NOISE, "torch.randn_like(batch)", "not 0 and 0.1"),
        (NOISE, "0.1 * torch.rand_like(batch)", "a mean of 0.05"),
        (f"batch + {NOISE}", f"0.5 + {NOISE}", "not 0 and 0.1"),
        (f"batch + {NOISE}", f"(batch + {NOISE}).clamp(0, 1)", "not 0 and 0.1"),
        (NOISE, "0.1 * torch.randn_like(batch[0])", "Images of one batch get the same noise"),
        (NOISE, "0.1 * (-1) ** torch.randperm(len(batch)).reshape(-1, 1, 1, 1)", "Neighbouring pixels"),
        (lambda images: torch.stack([i.add_(torch.randn_like(i) / 10) for i in images]), "changed its input"),
    ],
    "10-stream": [
        (SHARE, "rows", "With 3 worker(s), 64 of 64 samples come too often"),
        (SHARE, "rows[worker.id :: 3]", "With 1 worker(s), 42 of 64 samples are never seen"),
        (SHARE, "rows[worker.id * (n := len(rows) // worker.num_workers) :][:n]", "1 of 64 samples are never seen"),
        (SHARE, "(rows if worker.id == 0 else [])", "shares are [64, 0, 0]"),
        (SHARE, "range(worker.id, len(rows), worker.num_workers)", "I get `0`, which is not among"),
        (SHARE, "[r for r in rows if r % worker.num_workers == worker.id]", "shares are [0, 61, 0]"),
        (SHARE, f"[{SHARE}]", "I get `range(0, 64)`"),
        (SHARE, "iter(int, 1)", "63 of 64 samples are never seen"),
        ("else rows", "else []", "With no workers, 64 of 64"),
        ("yield from", "return", "should be a generator"),
        (" if worker else rows", "", "AttributeError"),
        ("worker.num_workers", "worker.workers", "has no attribute 'workers'"),
    ],
    "10-ranks": [
        ("DataLoader(dataset, 8)", "DataLoader(dataset, 8, sampler=DistributedSampler(dataset, ranks, rank))", "32 of 64 samples are never seen"),
        ("num_processes=ranks, process_index=rank", "num_processes=1, process_index=0", "come too often"),
        ("num_processes=ranks, process_index=rank", "num_processes=2, process_index=rank % 2", "On 3 rank(s)"),
        ("DataLoader(dataset, 8)", "DataLoader(dataset, 16)", "Keep the batch size at 8"),
        ("DataLoader(dataset, 8)", "DataLoader(dataset, 8, drop_last=True)", "6 of 70 samples are never seen"),
        ("DataLoader(dataset, 8)", "DataLoader(range(len(dataset)), 8)", "I get `0`"),
        (lambda *arguments: by_a_sampler(*arguments, shuffle=True), "Do not shuffle"),
        (lambda dataset, rank, ranks: DataLoader(dataset if rank == 0 else [], 8), "take [8, 0] steps"),
        (lambda dataset, rank, ranks: [dataset[rank::ranks]], "should be a DataLoader"),
    ],
    "10-axes": [
        (PERMUTED, ".reshape(len(images), 3, *images[0].shape[:2])", "as after `reshape`"),
        (PERMUTED, "", "is (6, 64, 96, 3), but should be (6, 3, 64, 96)"),
        (PERMUTED, ".transpose(1, 3)", "is (6, 3, 96, 64), but should be"),
        (PERMUTED, f"{PERMUTED}.flip(1)", "red and blue channels are swapped"),
        (PERMUTED, f"{PERMUTED}.reshape(-1, 3, 64, 96)", "RuntimeError"),
        (" / 255", ".float()", "not divided by 255"),
        (" / 255", "", "has dtype torch.uint8"),
    ],
    "10-jitter": [
        (lambda image, mean, std: F.adjust_brightness(F.normalize(image / 255, mean, std), 1.1), "still clipped"),
        (NORMALISED, "jittered", "is not normalised"),
        (NORMALISED, f"{NORMALISED}[None]", "is (1, 3, 64, 96), but should be (3, 64, 96)"),
        ("(mean, std)(", "([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])(", "With mean=[0.2, 0.5, 0.35]"),
        (JITTERED, "image / 255", "multiplied by 1.00 every time"),
        (JITTERED, "image / 255 * (0.7 + 0.6 * torch.rand(()))", "brighter than white"),
        ("brightness=0.3", "brightness=0.1", "not from 0.7 to 1.3"),
        ("brightness=0.3", "brightness=0.4", "not from 0.7 to 1.3"),
        ("brightness=0.3", "brightness=(1, 1.3)", "not from 0.7 to 1.3"),
        (brightened_by(lambda: random.choice([0.7, 1.3])), "0% of the factors"),
        ("image / 255", "image.floor_divide_(2) / 127", "changed its input"),
    ],
    "10-balance": [
        ("[labels]", "", "as with one weight for each class"),
        (WEIGHTS, "torch.ones(len(labels))", "Each should get 33%"),
        (WEIGHTS, "torch.bincount(labels)[labels] ** -0.5", "Each should get 33%"),
        (WEIGHTS, "1 / labels.unique(return_counts=True)[1][labels]", "IndexError"),
        ("len(dataset))", "len(dataset), replacement=False)", "exactly the same samples"),
        ("sampler=sampler", "sampler=list(sampler)", "exactly the same samples"),
        ("len(dataset))", "2 * len(dataset))", "An epoch has 150 samples"),
        ("batch_size=32", "batch_size=16", "Keep the batch size at 32"),
        ("DataLoader(dataset,", "DataLoader(range(len(dataset)),", "not among them"),
        (unequal_within_a_class, "another of the same class"),
        (lambda dataset, labels: WeightedRandomSampler([1], 1), "should be a DataLoader"),
    ],
}  # fmt: skip

RIGHT = {
    "10-flat-loss": [not_rescaled_again, ("processor(images,", "processor(list(images.float()),")],
    "10-cached": [
        ("images.float() / 255", "v2.functional.to_dtype(images.byte(), scale=True)"),
        ("images.float() / 255", "torch.from_numpy(images.numpy() / 255)"),
    ],
    "10-stops": [
        (DIVISOR, "(floats.std(**each) + 1e-3)"),
        (".clamp(min=1e-6)", ".where(floats.std(**each) > 0, 1)"),
        lambda images: torch.nn.functional.layer_norm(images.float(), images.shape[1:]),
        standardised_in_a_loop,
    ],
    "10-speech": [asking_for_the_rate, interpolated_one_by_one, with_read_audio],
    "10-lean": [
        turned(uniform, interpolation=2),
        turned(lambda count: [random.randint(-40, 40) for _ in range(count)]),
        turned_in_place_by_pillow,
    ],
    "10-noise": [
        (NOISE, "torch.from_numpy(np.random.default_rng().normal(0, 0.1, batch.shape)).float()"),
        noise_seeded_by("worker.seed"),
        in_a_cell(IMPORTED_FROM_NUMPY),
        in_a_cell(IMPORTED_FROM_RANDOM),
    ],
    "10-stream": [in_runs_as_in_pytorchs_docs, dealt_by_islice, split_by_numpy],
    "10-ranks": [
        by_a_sampler,
        by_a_subset,
        lambda dataset, rank, ranks: DataLoader(dataset[rank::ranks], batch_size=8),
    ],
    "10-axes": [
        lambda images: torch.stack([F.to_dtype(F.to_image(image), scale=True) for image in images]),
        lambda images: torch.from_numpy(np.moveaxis(np.array(images), -1, 1) / 255),
    ],
    "10-jitter": [
        (JITTERED, "v2.ColorJitter(brightness=0.3)(image) / 255"),
        brightened_by(lambda: np.random.uniform(0.7, 1.3)),
        brightened_by_pillow,
    ],
    "10-balance": [
        weighted_by_a_counter,
        lambda dataset, labels: DataLoader(dataset, 32, sampler=ClassFirst(labels)),
    ],
}

NEAR_MISSES = {
    "10-axes": [
        ("/ 255", "/ 256", r"should run from [\d.]+ to [\d.]+\.$"),
        (PERMUTED, f"{PERMUTED}.flip(0)", r"should run from [\d.]+ to [\d.]+\.$"),
    ],
    "10-jitter": [
        ("brightness=0.3", "contrast=0.3", r"white at 1\.$"),
        ("(mean, std)(", "(std, mean)(", r"white at 1\.$"),
    ],
    "10-balance": [(WEIGHTS, f"({WEIGHTS})[:40]", r"35 of them never came\.$")],
}
