"""Rebuild the sample sets from Debian packages. CREDITS.md gives the commands."""

import argparse
import csv
import gzip
import io
import random
import shutil
import subprocess
import tempfile
from pathlib import Path

import datasets
import numpy as np
import soundfile
from PIL import Image

HERE = Path(__file__).parent

GARMENTS = [
    "T-shirt/top", "Trouser", "Pullover", "Dress", "Coat",
    "Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot",
]  # fmt: skip
SPEAKERS = {
    "english": "en_US_f_Allison",
    "french": "fr_CA_f_June",
    "italian": "it_IT_m_Carlo",
    "russian": "ru_RU_f_IvrvoiceRU",
    "spanish": "es_MX_f_Allison",
}
# Lesson 03 opens with this whole sentence, so it is always kept and always sorts first.
OPENING_CLIP = "all-circuits-busy-now"
NOT_SPEECH = ("beep", "tone", "silence", "confbridge-join", "confbridge-leave", "tt-monkeys")
COMMANDS = [
    "go back", "lights off", "lights on", "next song", "pause",
    "play music", "start", "stop", "volume down", "volume up",
]  # fmt: skip
VOICES = {
    "train": ["m1", "m2", "m3", "m4", "m5", "f1", "f2", "f3"],
    "test": ["m6", "f4"],
}


def read_idx(path: Path, header_bytes: int) -> np.ndarray:
    return np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=header_bytes)


def as_png(pixels: np.ndarray) -> dict[str, bytes | None]:
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "PNG", optimize=True)
    return {"bytes": buffer.getvalue(), "path": None}


def build_fashion(share: Path, out: Path) -> None:
    """Parquet files and a dataset card, laid out as a repository on the Hub is."""
    source = share / "datasets/fashion-mnist"
    features = datasets.Features(image=datasets.Image(), label=datasets.ClassLabel(names=GARMENTS))
    splits = datasets.SplitDict()
    for split, prefix, rows in [("train", "train", 10_000), ("test", "t10k", 2_000)]:
        images = read_idx(source / f"{prefix}-images-idx3-ubyte.gz", 16).reshape(-1, 28, 28)
        labels = read_idx(source / f"{prefix}-labels-idx1-ubyte.gz", 8)
        columns = {"image": [as_png(i) for i in images[:rows]], "label": labels[:rows].tolist()}
        table = datasets.Dataset.from_dict(columns, features=features)
        (out / "data").mkdir(parents=True, exist_ok=True)
        table.to_parquet(out / f"data/{split}-00000-of-00001.parquet", batch_size=1000)
        splits.add(datasets.SplitInfo(split, num_bytes=table.data.nbytes, num_examples=rows))
    info = datasets.DatasetInfo(features=features, splits=splits)
    card = datasets.info.DatasetCardData(license="mit")
    datasets.info.DatasetInfosDict(default=info).to_dataset_card_data(card)
    text = "The first rows of Fashion-MNIST, by Zalando SE. See ../CREDITS.md."
    (out / "README.md").write_text(f"---\n{card}\n---\n\n{text}\n", encoding="utf-8")


def build_sky(share: Path, out: Path) -> None:
    """Class folders. A fifth of each class's objects is held out, with all their photographs."""
    with (HERE / "sky-credits.csv").open(encoding="utf-8", newline="") as table:
        rows = list(csv.DictReader(table))
    held_out = set()
    for label in sorted({row["label"] for row in rows}):
        objects = sorted({row["object"] for row in rows if row["label"] == label})
        held_out.update(random.Random(0).sample(objects, round(len(objects) / 5)))
    for row in rows:
        folder = out / ("test" if row["object"] in held_out else "train") / row["label"]
        folder.mkdir(parents=True, exist_ok=True)
        photo = Image.open(share / "stellarium/nebulae/default" / row["file"]).convert("RGB")
        photo.thumbnail((512, 512), Image.Resampling.LANCZOS)
        photo.save(folder / f"{Path(row['file']).stem}.jpg", quality=80, optimize=True)


def build_speech(share: Path, out: Path) -> None:
    """120 prompts a language, at the rate at which they were published."""
    for language, speaker in SPEAKERS.items():
        root = share / "asterisk/sounds" / speaker
        clips = {
            "-".join(p.relative_to(root).with_suffix("").parts): p for p in root.rglob("*.wav")
        }
        usable = sorted(
            name
            for name, path in clips.items()
            if name > OPENING_CLIP
            and 0.3 <= soundfile.info(path).duration <= 2
            and not any(word in name for word in NOT_SPEECH)
        )
        chosen = random.Random(0).sample(usable, 120)
        if language == "english":
            chosen[-1] = OPENING_CLIP
        for position, name in enumerate(chosen):
            folder = out / ("test" if position < 24 else "train") / language
            folder.mkdir(parents=True, exist_ok=True)
            soundfile.write(folder / f"{name}.flac", *soundfile.read(clips[name], dtype="int16"))


def build_transcripts(share: Path, out: Path) -> None:
    """What each English clip of `speech` says, with the editors' notes left in."""
    listing = share / "doc/asterisk-core-sounds-en/core-sounds-en.txt.gz"
    lines = gzip.decompress(listing.read_bytes()).decode().splitlines()
    pairs = (line.partition(":") for line in lines)
    texts = {name.replace("/", "-"): text.strip() for name, _, text in pairs}
    out.mkdir()
    with (out / "english.csv").open("w", encoding="utf-8", newline="") as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow(["clip", "text"])
        for clip in sorted(HERE.glob("speech/*/english/*.flac")):
            table.writerow([clip.relative_to(HERE / "speech").as_posix(), texts[clip.stem]])


def build_commands(share: Path, out: Path) -> None:
    """Ten commands in ten voices at two speeds. No voice is in both splits."""
    for split, voices in VOICES.items():
        for command in COMMANDS:
            folder = out / split / command.replace(" ", "_")
            folder.mkdir(parents=True)
            for voice in voices:
                for speed in (140, 175):
                    speak = ["espeak-ng", "--stdout", "-v", f"en-us+{voice}", "-s", str(speed)]
                    wav = subprocess.run([*speak, command], capture_output=True, check=True).stdout
                    samples, rate = soundfile.read(io.BytesIO(wav), dtype="int16")
                    last_sound = np.flatnonzero(np.abs(samples) > 100)[-1]
                    trimmed = samples[: last_sound + rate // 20]
                    soundfile.write(folder / f"{voice}-{speed}.flac", trimmed, rate)


BUILDERS = {
    "fashion": build_fashion,
    "sky": build_sky,
    "speech": build_speech,
    "transcripts": build_transcripts,
    "commands": build_commands,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", type=Path, default=Path("/"), help="where the packages lie")
    root = parser.parse_args().root
    for name, build in BUILDERS.items():
        # Built aside, so that a missing package leaves the committed set as it was.
        with tempfile.TemporaryDirectory(dir=HERE) as staging:
            build(root / "usr/share", Path(staging, name))
            shutil.rmtree(HERE / name, ignore_errors=True)
            Path(staging, name).rename(HERE / name)
        size = sum(path.stat().st_size for path in (HERE / name).rglob("*") if path.is_file())
        print(f"{name}: {size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
