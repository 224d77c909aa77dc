"""Folders that share nothing with the sample sets: other sizes, rates, counts and class names."""

import numpy as np
import soundfile
import torch
from PIL import Image, ImageDraw
from torchaudio.functional import resample

import feedlab

IMAGE_CLASSES = {"amber disc": 31, "blue cross": 23, "grüner Balken": 17}
IMAGE_SIZES = [(640, 427), (300, 500), (150, 110), (801, 600)]
CLIP_CLASSES = {"Anna": 19, "Bruno": 14, "Chloé": 9}
RATE = 44_100


def images(folder):
    """71 oblong JPEGs in three uneven classes, with no splits."""
    rng = np.random.default_rng(0)
    for kind, (name, count) in enumerate(IMAGE_CLASSES.items()):
        (folder / name).mkdir(parents=True)
        for number in range(count):
            width, height = IMAGE_SIZES[(number + kind) % len(IMAGE_SIZES)]
            ground = Image.fromarray(rng.integers(40, 200, (6, 8, 3), dtype=np.uint8))
            image = ground.resize((width, height), Image.Resampling.BICUBIC)
            x, y = rng.uniform(0.4, 0.6, 2) * (width, height)
            r, draw = rng.uniform(0.25, 0.35) * min(width, height), ImageDraw.Draw(image)
            if kind == 0:
                draw.ellipse((x - r, y - r, x + r, y + r), "orange")
            else:
                draw.line((x - r, y, x + r, y), "blue" if kind == 1 else "green", int(r / 2))
            if kind == 1:
                draw.line((x, y - r, x, y + r), "blue", int(r / 2))
            image.save(folder / name / f"IMG_{kind}{number:03}.jpg", quality=90)
    return folder


def clips(folder):
    """42 stereo WAV files of real speech at 44.1 kHz, in three uneven classes, with no splits."""
    languages = sorted((feedlab.sample_path("speech") / "test").iterdir())[::-2]
    for (name, count), language in zip(CLIP_CLASSES.items(), languages, strict=True):
        (folder / name).mkdir(parents=True)
        for number, file in enumerate(sorted(language.iterdir())[:count]):
            samples, rate = soundfile.read(file, dtype="float32")
            mono = resample(torch.from_numpy(samples), rate, RATE).numpy()
            stereo = np.stack([0.8 * mono, 0.6 * mono], axis=1)
            soundfile.write(folder / name / f"take {number}.wav", stereo, RATE)
    return folder
