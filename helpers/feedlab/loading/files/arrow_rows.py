"""Write the rows as Arrow files in our cache."""

import hashlib
from pathlib import Path
from typing import Any

import pyarrow as pa
from datasets import Audio, ClassLabel, Dataset, Features, Image, NamedSplit, Value

from feedlab.base.paths import digest
from feedlab.base.scratch import replacing
from feedlab.loading.entries import Entry, Segment, class_names
from feedlab.loading.files.checks import FileFacts, folder_cache
from feedlab.loading.names import SPLITS


def as_datasets(
    root: Path, entries: list[Entry], facts: dict[str, FileFacts], files: dict[str, str], gap: Any
) -> dict[str, Dataset]:
    """A dataset for each split. `gap` fills a table's other columns where a file has no cell."""
    kinds = {facts[entry.path].kind for entry in entries}
    mode = "RGB" if kinds == {"grey", "colour"} else None  # so that any rows can be stacked
    media = "audio" if "audio" in kinds else "image"
    features = Features({media: Audio(decode=False) if media == "audio" else Image(mode=mode)})
    paths = pa.array([files[entry.path] for entry in entries])
    stored = pa.StructArray.from_arrays(
        [pa.nulls(len(paths), pa.binary()), paths], ["bytes", "path"]
    )
    columns = {media: stored}
    if names := class_names(entry.label for entry in entries):
        numbers = {name: number for number, name in enumerate(names)}
        features["label"] = ClassLabel(names=names)
        columns["label"] = pa.array([numbers.get(entry.label, -1) for entry in entries])
    if any(entry.segment for entry in entries):
        times = zip(*(entry.segment or Segment() for entry in entries), strict=True)
        for name, seconds in zip(Segment._fields, times, strict=True):
            features[name], columns[name] = Value("float64"), pa.array(seconds, pa.float64())
    extras = {
        name + "_" * (name in features): _column([e.extras.get(name, gap) for e in entries])
        for name in {name: None for entry in entries for name in entry.extras}
    }
    features.update(Features.from_arrow_schema(pa.table(extras).schema))
    table, splits = pa.table(columns | extras, features.arrow_schema), {}
    for split in SPLITS:
        if rows := [row for row, entry in enumerate(entries) if entry.split == split]:
            stamps = "".join(facts[entries[row].path].stamp for row in rows)
            splits[split] = _cached(table.take(rows), stamps, folder_cache(root), split)
    return splits


def _column(values: list[Any]) -> pa.Array:
    try:
        return pa.array(values)
    except (pa.ArrowException, OverflowError):  # a DataFrame may mix types, or hold any object
        return pa.array([None if value is None else str(value) for value in values])


def _cached(table: pa.Table, stamps: str, folder: Path, split: str) -> Dataset:
    """A file named after its rows and their files' stamps, so that `map` never goes stale."""
    stream = pa.BufferOutputStream()
    with pa.ipc.new_stream(stream, table.schema) as writer:
        writer.write_table(table)
    content = stream.getvalue()
    file = folder / f"{split}-{digest(stamps, hashlib.sha256(content).digest())}.arrow"
    if not file.exists():
        with replacing(file) as draft:
            draft.write_bytes(content)
    return Dataset.from_file(str(file), split=NamedSplit(split))
