"""The English clips of `speech` with their transcripts, packed as a repository on the Hub is."""

import csv
from pathlib import Path

from datasets import Audio, Dataset

from feedlab.base.paths import course_dir


def write(folder: Path) -> None:
    data = course_dir() / "data"
    with (data / "transcripts/english.csv").open(encoding="utf-8", newline="") as table:
        listed = list(csv.DictReader(table))
    (folder / "data").mkdir(parents=True)
    for split in ("train", "test"):
        texts = {
            data / "speech" / r["clip"]: r["text"] for r in listed if r["clip"].startswith(split)
        }
        clips = [{"bytes": file.read_bytes(), "path": file.name} for file in texts]
        rows = Dataset.from_dict({"audio": clips, "text": list(texts.values())})
        rows.cast_column("audio", Audio()).to_parquet(
            folder / f"data/{split}-00000-of-00001.parquet"
        )
