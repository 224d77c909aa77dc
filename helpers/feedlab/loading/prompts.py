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
        rows = [row for row in listed if row["clip"].startswith(split)]
        files = [data / "speech" / row["clip"] for row in rows]
        clips = [{"bytes": file.read_bytes(), "path": file.name} for file in files]
        part = Dataset.from_dict({"audio": clips, "text": [row["text"] for row in rows]})
        packed = folder / f"data/{split}-00000-of-00001.parquet"
        part.cast_column("audio", Audio()).to_parquet(packed)
