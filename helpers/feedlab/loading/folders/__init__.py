"""Load a folder of images or clips as people really keep them, without writing to it."""

import hashlib
import unicodedata
import warnings
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import pyarrow as pa
from datasets import Audio, ClassLabel, Dataset, DatasetDict, Features, Image, NamedSplit, Value

from feedlab.base.paths import replacing
from feedlab.loading.folders import layout, tables, vetting
from feedlab.loading.folders.layout import Entry

SPLITS = ("train", "validation", "test")
NAMED_IN_MESSAGE = 20


class LeftOutWarning(UserWarning):
    """`files` gives the reason for each file, by its path below the folder."""

    def __init__(self, files: dict[str, str]) -> None:
        super().__init__(files)
        self.files = files

    def __str__(self) -> str:
        lines = [f"  {layout.tidy(path)}: {reason}" for path, reason in self.files.items()]
        if (more := len(lines) - NAMED_IN_MESSAGE) > 0:
            lines[NAMED_IN_MESSAGE:] = [f"  and {more:,} more, which are in this warning's .files"]
        return "\n".join([f"Left out {len(self.files):,} file(s):", *lines])


def load_folder(root: Path, white: float | None) -> DatasetDict:
    left_out, notes = dict[str, str](), list[str]()
    paths = layout.list_files(root, left_out)
    found = tables.find_tables(root, paths, notes)
    paths = sorted(set(paths) - {table.path for table in found}, key=lambda path: path.split("/"))
    verdicts = vetting.vet(root, paths, left_out)
    if found:
        entries = _from_tables(root, found, verdicts, left_out, notes)
    else:
        entries = layout.arrange(_of_one_kind(list(verdicts), verdicts, left_out), left_out, notes)
    entries = _labelled(entries, left_out)
    if not entries:
        raise FileNotFoundError(
            f"Found no usable images or clips in {root}. Give a folder that has them in class "
            "folders or lists them in metadata.csv, or a folder of Parquet files."
            + (f"\n{LeftOutWarning(left_out)}" if left_out else "")
        )
    _merge_spellings(entries, notes)
    verdicts = {entry.path: verdicts[entry.path] for entry in entries}
    loaded = _build(root, entries, verdicts, vetting.choose_scales(verdicts, white, notes), notes)
    if left_out:
        warnings.warn(LeftOutWarning(dict(sorted(left_out.items()))), stacklevel=3)
    for note in notes:
        warnings.warn(note, stacklevel=3)
    return loaded


def _of_one_kind(
    paths: list[str], verdicts: dict[str, vetting.FileFacts], left_out: dict[str, str]
) -> list[str]:
    """The images or the clips, whichever there are more of."""
    clips = [path for path in paths if verdicts[path].kind == "audio"]
    pictures = [path for path in paths if verdicts[path].kind != "audio"]
    if len(clips) > len(pictures):
        left_out |= dict.fromkeys(pictures, "It is an image, in a folder of clips.")
        return clips
    left_out |= dict.fromkeys(clips, "It is a clip, in a folder of images.")
    return pictures


def _from_tables(
    root: Path,
    found: list[tables.Table],
    verdicts: dict[str, vetting.FileFacts],
    left_out: dict[str, str],
    notes: list[str],
) -> list[Entry]:
    """What the tables state, filled up with what the folders' names say."""
    listed = {e.path: e for e in tables.apply_tables(root, found, [*verdicts, *left_out], left_out)}
    names = ", ".join(table.path for table in found)
    left_out |= {path: f"It is not listed in {names}." for path in verdicts if path not in listed}
    paths = _of_one_kind([path for path in verdicts if path in listed], verdicts, left_out)
    has_labels = any(table.label_column for table in found)
    if has_labels and all(listed[path].split for path in paths):
        placed = [Entry(path) for path in paths]
    else:
        placed = layout.arrange(
            paths, left_out, notes, labels={e.label for e in listed.values()} - {""}
        )
    classes = {entry.label for entry in listed.values()} - {""}
    if odd := [e.path for e in placed if e.label in classes and e.label != listed[e.path].label]:
        disagreement = f"{len(odd):,} file(s), such as {odd[0]}, lie in another class's folder"
        notes.append(f"{disagreement} than {names} says. The table was followed.")
    for entry in placed:
        stated = listed[entry.path]
        entry.split, entry.extras = stated.split or entry.split, stated.extras
        entry.label = stated.label if has_labels else entry.label
    if not any(entry.label for entry in placed):
        notes.append(f"{names} gives no labels. If a column holds them, call it `label`.")
    notes += [
        f"{table.path} is not UTF-8, and was read as {table.encoding}. If its accents look wrong, "
        "save it as CSV UTF-8."
        for table in found
        if not table.encoding.startswith(("utf", "ascii"))
    ]
    return placed


def _labelled(entries: list[Entry], left_out: dict[str, str]) -> list[Entry]:
    """In a split that has labels, a file without one would fail in the loss, mid-epoch."""
    with_labels = {entry.split for entry in entries if entry.label}
    strays = {e.path for e in entries if not e.label and e.split in with_labels}
    left_out |= dict.fromkeys(strays, "It has no class, and the others in its split have one.")
    return [entry for entry in entries if entry.path not in strays]


def _merge_spellings(entries: list[Entry], notes: list[str]) -> None:
    """Swan, SWAN and swan. are one class. A and a are not: they may be the very subject."""
    spellings = defaultdict[str, Counter[str]](Counter)
    for label, count in Counter(entry.label for entry in entries).items():
        plain = unicodedata.normalize("NFKC", label).casefold().rstrip(".")
        spellings[plain if len(plain) > 1 else label][label] = count
    merged: dict[str, str] = {}
    for plain, counts in spellings.items():
        if len(counts) > 1:
            usual = max(counts, key=lambda label: (counts[label], label == plain, label))
            merged |= dict.fromkeys(counts, usual)
            notes.append(
                f"{sorted(counts)} were taken for one class, {usual!r}. If not, rename one."
            )
    for entry in entries if merged else ():
        entry.label = merged.get(entry.label, entry.label)


def _class_names(entries: list[Entry], notes: list[str]) -> list[str]:
    names = sorted({entry.label for entry in entries} - {""})
    if all(name.removeprefix("-").isdecimal() for name in names):
        names.sort(key=int)
    trained = {entry.label for entry in entries if entry.split == "train"}
    if trained and (unseen := [name for name in names if name not in trained]):
        notes.append(f"The train split has no file of the classes {unseen}.")
    return names


def _build(
    root: Path,
    entries: list[Entry],
    verdicts: dict[str, vetting.FileFacts],
    scales: dict[str, Any],
    notes: list[str],
) -> DatasetDict:
    kinds = {verdict.kind for verdict in verdicts.values()}
    mode = "RGB" if kinds == {"grey", "colour"} else None  # so that any rows can be stacked
    media = "audio" if "audio" in kinds else "image"
    features = Features({media: Audio(decode=False) if media == "audio" else Image(mode=mode)})
    if names := _class_names(entries, notes):
        features["label"] = ClassLabel(names=names)
    extras = {name: name + "_" * (name in features) for e in entries for name in e.extras or ()}
    features.update({column: Value("string") for column in extras.values()})
    if huge := [path for path, verdict in verdicts.items() if verdict.huge]:
        notes.append(f"{huge} have more pixels than `datasets` decodes, and are read at half size.")

    def usable(path: str) -> str:
        return vetting.usable_path(root, path, verdicts[path], scales.get(path))

    files = dict(vetting.in_threads(usable, list(verdicts), "Converting files"))
    numbers, by_split = {name: number for number, name in enumerate(names)}, defaultdict(list)
    for entry in entries:
        by_split[entry.split].append(entry)
    loaded = DatasetDict()
    for split in filter(by_split.__contains__, SPLITS):
        rows = by_split[split]
        columns: dict[str, Any] = {media: [{"bytes": None, "path": files[e.path]} for e in rows]}
        if names:
            columns["label"] = [numbers.get(entry.label, -1) for entry in rows]
        for name, column in extras.items():
            columns[column] = [(entry.extras or {}).get(name, "") for entry in rows]
        table = pa.table(columns, features.arrow_schema)
        stamps = "".join(verdicts[entry.path].stamp for entry in rows)
        loaded[split] = _cached(table, stamps, vetting.folder_cache(root), split)
    return loaded


def _cached(table: pa.Table, stamps: str, folder: Path, split: str) -> Dataset:
    """A file named after its rows and their files' stamps, so that `map` never goes stale."""
    stream = pa.BufferOutputStream()
    with pa.ipc.new_stream(stream, table.schema) as writer:
        writer.write_table(table)
    content = stream.getvalue()
    name = hashlib.sha256(stamps.encode())
    name.update(content)
    file = folder / f"{split}-{name.hexdigest()[:24]}.arrow"
    if not file.exists():
        with replacing(file) as draft:
            draft.write_bytes(content)
    return Dataset.from_file(str(file), split=NamedSplit(split))
