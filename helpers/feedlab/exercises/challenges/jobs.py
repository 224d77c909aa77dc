"""The two jobs: what each must deliver, and its files together with their right decoding."""

import csv
import io
import tarfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile
import torch
from PIL import Image, ImageOps
from torchaudio.functional import resample
from torchvision.transforms.v2 import functional as F

from feedlab.loading.samples import load
from feedlab.recipes.audio import read_audio_as_stored

FILES, BATCH, SHARDS, CLASSES = 100, 16, 4, 5
MEAN, STD = (torch.tensor(x)[:, None, None] for x in ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]))
ORIENTATION, SIDEWAYS = 0x0112, 6  # the EXIF tag, and its value for a camera held upright
RATE, CLIP = 16_000, 4_800

# A file's ending, its content, its class, and the tensor from which its windows are cut.
Sample = tuple[str, bytes, str, torch.Tensor]


@dataclass(frozen=True)
class Job:
    kind: str
    shape: tuple[int, ...]
    steps: str
    flip: Callable[[torch.Tensor], torch.Tensor]
    itemsize: int  # bytes: the least that holds a value without loss
    samples: Callable[[np.random.Generator, str], Iterator[Sample]]

    def brief(self, epochs: int) -> str:
        return (
            f"{FILES} {self.kind} are served at `address`:\n"
            "  index.csv            each file's name and class\n"
            "  files/NAME           the files\n"
            f"  shards/0.tar … {SHARDS - 1}.tar  the same files, with classes in `.cls` files\n\n"
            f"Each of {epochs} epochs has every file once, in a new random order, in batches of "
            f"{BATCH}.\nThe last is smaller. `to_model(batch)` returns `(inputs, labels)`.\n\n"
            f"inputs: float32 {('N', *self.shape)}\n{self.steps}\n"
            "Each sample has random numbers of its own, which are new in each epoch.\n\n"
            "labels: int64, the place of the file's class among the class names in sorted order"
        ).replace("'N'", "N")


@dataclass(frozen=True)
class Store:
    folder: Path
    labels: torch.Tensor
    wholes: torch.Tensor


def _images(rng: np.random.Generator, split: str) -> Iterator[Sample]:
    garments = load("fashion")[split]
    labels, names = np.array(garments["label"][:]), garments.features["label"].names
    for label in range(CLASSES):
        for row in rng.choice(np.flatnonzero(labels == label), FILES // CLASSES, replace=False):
            pattern = Image.fromarray(rng.integers(0, 256, (18, 27, 3), dtype=np.uint8))
            image = pattern.resize((360, 240), Image.Resampling.BICUBIC)
            garment = garments[int(row)]["image"].resize((170, 170), Image.Resampling.BICUBIC)
            image.paste("white", (95, 35), garment)
            exif, file = Image.Exif(), io.BytesIO()
            if rng.random() < 0.15:
                image, exif[ORIENTATION] = image.rotate(90, expand=True), SIDEWAYS
            image.convert("L" if rng.random() < 0.1 else "RGB").save(file, "JPEG", exif=exif)
            upright = ImageOps.exif_transpose(Image.open(file)).convert("RGB")
            small = F.pil_to_tensor(upright.resize((60, 40), Image.Resampling.BILINEAR))
            yield "jpg", file.getvalue(), names[label], (small / 255 - MEAN) / STD


def _resampled(clip: object) -> torch.Tensor:
    """With the pipeline's own resampler. Another would change the files that a seed draws."""
    return resample(*read_audio_as_stored(clip), RATE)


def _clips(rng: np.random.Generator, split: str) -> Iterator[Sample]:
    speech = load("speech")[split]
    labels, names = np.array(speech["label"][:]), speech.features["label"].names
    for label in reversed(range(CLASSES)):
        for row in rng.choice(np.flatnonzero(labels == label), FILES // CLASSES, replace=False):
            spoken = _resampled(speech[int(row)]["audio"])
            windows = spoken.unfold(0, CLIP, CLIP // 8)
            voice, rate = (
                windows[windows.std(1).argmax()],
                int(rng.choice([22_050, 44_100, 48_000])),
            )
            voice = resample(0.5 * voice / voice.abs().max(), RATE, rate)
            # Above the speech's own band, so that a lower rate loses something.
            hertz = rng.uniform(4500, 5200)
            whistle = (
                torch.sin(torch.arange(len(voice)) * 2 * torch.pi * hertz / rate) * voice.std()
            )
            stereo, file = torch.stack([voice, 0.6 * voice + whistle], 1), io.BytesIO()
            soundfile.write(file, stereo.numpy(), rate, format="WAV")
            yield "wav", file.getvalue(), names[label], _resampled(file.getvalue())[:CLIP]


JOBS = [
    Job(
        "images",
        (3, 32, 32),
        "  1. upright, in RGB\n"
        "  2. resized to a shorter side of 40, keeping the aspect ratio (bilinear, antialiased)\n"
        "  3. cut to 32 × 32 at a random place\n"
        "  4. flipped from left to right, half of the time\n"
        "  5. scaled to 0..1, and normalised with ImageNet's mean and standard deviation",
        lambda images: images.flip(-1),
        1,
        _images,
    ),
    Job(
        "clips",
        (4000,),
        "  1. mono: the mean of the channels\n"
        "  2. resampled to 16,000 Hz\n"
        "  3. cut to 4,000 samples at a random place\n"
        "  4. flipped in sign, half of the time\n"
        "  5. on the usual scale of -1 to 1, and not normalised",
        torch.neg,
        2,
        _clips,
    ),
]


def write_store(job: Job, folder: Path, *, unseen: bool) -> Store:
    """The files are listed class by class, and the classes are not in sorted order."""
    rng = np.random.default_rng(int(unseen))
    endings, contents, classes, wholes = zip(
        *job.samples(rng, ["train", "test"][unseen]), strict=True
    )
    names = [f"{number:05}.{endings[0]}" for number in rng.choice(10**5, FILES, replace=False)]
    for part in ("files", "shards"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    with (folder / "index.csv").open("w", encoding="utf-8", newline="") as index:
        csv.writer(index).writerows([("name", "class"), *zip(names, classes, strict=True)])
    for shard, rows in enumerate(np.array_split(range(FILES), SHARDS)):
        with tarfile.open(folder / f"shards/{shard}.tar", "w") as tar:
            for row in rows:
                (folder / "files" / names[row]).write_bytes(contents[row])
                label = Path(names[row]).with_suffix(".cls").name
                for name, content in [(names[row], contents[row]), (label, classes[row].encode())]:
                    member = tarfile.TarInfo(name)
                    member.size = len(content)
                    tar.addfile(member, io.BytesIO(content))
    labels = [sorted(set(classes)).index(name) for name in classes]
    return Store(folder, torch.tensor(labels), torch.stack(wholes))
