"""Read a table of files and labels, as spreadsheets save it."""

import csv
import io
import json
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path, PurePosixPath, PureWindowsPath

from bs4.dammit import UnicodeDammit

from feedlab.loading.folders.layout import Entry, split_named, splits_of, tidy

# Headings in order of preference, compared without case, spaces or punctuation.
FILE_HEADINGS = (
    "filename", "file", "filepath", "path", ".+(file|filename|path)", "imagename", "image", "img",
    "audio", "fname", "imageid", "id",
)  # fmt: skip
LABEL_HEADINGS = ("label", "labels", "labelname", "class", "classname", "category", "target")
SPLIT_HEADINGS = ("split", "set", "subset", "partition", "data_set", "dataset")
TITLE_ROWS = 30

Row = tuple[int, list[str]]  # a line's number and its cells


@dataclass(frozen=True)
class Table:
    path: str
    file_column: str
    label_column: str | None
    rows: list[tuple[int, dict[str, str]]]
    encoding: str


def find_tables(root: Path, paths: list[str], notes: list[str]) -> list[Table]:
    """Those called metadata, or failing that any near the top that give these files labels."""
    if named := [p for p in paths if re.search(r"(^|/)metadata\.(csv|tsv|jsonl)$", p, re.I)]:
        return [table for path in named if (table := _read(root, path, required=True))]
    lists = r"([^/]+/){0,2}([^/]+\.[ct]sv|(metadata|labels?|train|val|test)[^/]*\.txt)"
    candidates = [path for path in paths if re.fullmatch(lists, path, re.I)][:20]
    stems = {_stem(path) for path in set(paths) - set(candidates)} if candidates else set()
    tables = []
    for path in candidates:
        if re.search("submission|predict|result", path, re.I):
            continue
        table = _read(root, path, required=False)
        if table and any(_stem(row[table.file_column]) in stems for _, row in table.rows):
            tables.append(table)
            continue
        with (root / path).open(errors="replace", encoding="utf-8") as file:
            words = re.split(r'[\s,;"]+', file.read(20_000))
        if any(_stem(word) in stems for word in words if len(word) > 3):
            notes.append(
                f"{path} mentions these files, and was not used. If it holds their labels or "
                "splits, save it as metadata.csv, with the columns file_name, label and split."
            )
    return tables


def _stem(path: str) -> str:
    return re.split(r"[/\\]", tidy(path).casefold())[-1].partition(".")[0]


def _file_key(keys: Collection[str]) -> str | None:
    return next((k for known in FILE_HEADINGS for k in keys if re.fullmatch(f"{known}s?", k)), None)


def _key(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.casefold())


def _read(root: Path, path: str, *, required: bool) -> Table | None:
    decoded = UnicodeDammit(
        (root / path).read_bytes() or b" ", user_encodings=["utf-8", "windows-1252"]
    )
    text = decoded.unicode_markup or ""
    separator, start, headings = _find_headings(text, path)
    keys = [_key(heading) for heading in headings]
    file_key = _file_key(keys)
    label_keys = ["label"] if "label" in keys else [key for key in LABEL_HEADINGS if key in keys]
    if not file_key and required:
        raise ValueError(
            f"{path} has no row of headings with a column of file names. "
            "Start it with the line `file_name,label`, and save it as CSV UTF-8."
        )
    if not file_key or not (required or label_keys):
        return None
    if twice := [key for key in keys if key and keys.count(key) > 1]:
        raise ValueError(f"{path} has two columns called {twice[0]!r}. Rename or remove one.")
    names = [re.sub(r"\s+", "_", heading.casefold()) for heading in headings]
    file_column = names[keys.index(file_key)]
    label_column = names[keys.index(label_keys[0])] if label_keys else None
    last = max(place for place, name in enumerate(names) if name)
    rows = []
    for line, cells in _rows(text, separator, path):
        if line <= start or not any(cells) or cells == headings:
            continue
        row = {
            name: cell for name, cell in zip(names, cells + [""] * len(names), strict=False) if name
        }
        if any(cells[last + 1 :]):
            raise ValueError(
                f"{path}, line {line} has more cells than there are headings: {cells}. "
                f"Put quotes around a value that contains {separator!r}, or add the heading."
            )
        if re.search("[\r\n]", row[file_column] + row.get(label_column or "", "")):
            raise ValueError(
                f"{path}, line {line}: a name runs over several lines. Close its quote."
            )
        rows.append((line, row))
    labellings = {tuple(row[names[keys.index(key)]] for key in label_keys) for _, row in rows}
    if any(len(set(column)) < len(labellings) for column in zip(*labellings, strict=True)):
        raise ValueError(f"In {path}, any of {label_keys} could be the label. Call one `label`.")
    for name in set(names) & set(SPLIT_HEADINGS) if "split" not in names else ():
        if all(split_named(row[name]) for _, row in rows):
            for _, row in rows:
                row["split"] = row.pop(name)
    return Table(path, file_column, label_column, rows, decoded.original_encoding or "utf-8")


def _find_headings(text: str, path: str) -> tuple[str, int, list[str]]:
    """The separator, and the early row in which it reveals the most headings that we know."""

    def known(candidate: tuple[str, int, list[str]]) -> tuple[bool, bool, int]:
        keys = {_key(cell) for cell in candidate[2]} - {""}
        return bool(_file_key(keys)), not keys.isdisjoint(LABEL_HEADINGS), len(keys)

    top = "".join(islice(io.StringIO(text, newline=""), TITLE_ROWS))[:100_000]
    candidates = [(mark, *row) for mark in ",;\t|" for row in _rows(top, mark, path)]
    return max(candidates, key=known, default=(",", 0, []))


def _rows(text: str, separator: str, path: str) -> Iterator[Row]:
    line = 1
    try:
        if path.lower().endswith(".jsonl"):
            yield from _json_rows(text)
            return
        reader = csv.reader(
            io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True
        )
        for cells in reader:
            yield line, [tidy(cell) for cell in cells]
            line = reader.line_num + 1
    except (csv.Error, ValueError, TypeError, AttributeError) as error:
        raise ValueError(f"{path} cannot be read as a table ({error}). Save it as CSV.") from error


def _json_rows(text: str) -> Iterator[Row]:
    records = [(n, json.loads(line)) for n, line in enumerate(text.split("\n"), 1) if line.strip()]
    names = list({name: None for _, record in records for name in record})
    yield 0, names
    for line, record in records:
        values = ["" if record.get(name) is None else record[name] for name in names]
        yield line, [tidy(v) if isinstance(v, str) else json.dumps(v) for v in values]


def apply_tables(
    root: Path, tables: list[Table], paths: list[str], left_out: dict[str, str]
) -> list[Entry]:
    """An entry for each file that a table names. Its split is empty if no table states one."""
    finder, entries = _Finder(root, paths), dict[str, Entry]()
    stated = {row["split"] for table in tables for _, row in table.rows if row.get("split")}
    by_cell = splits_of(stated)
    by_name = splits_of({PurePosixPath(table.path).stem for table in tables})
    for table in tables:
        for line, row in table.rows:
            where, written = f"{table.path}, line {line}", row.pop(table.file_column)
            own_split = by_name.get(PurePosixPath(table.path).stem, "")
            path = finder.find(written, table.path, own_split, where) if written else None
            if path is None:
                missing = f"There is no such file, though {where} lists it."
                left_out[written or where] = missing if written else "The row names no file."
                continue
            split = row.pop("split", "")
            if split and not split_named(split):
                raise ValueError(f"{where}: {split!r} is no split. Use train, validation or test.")
            split = by_cell.get(split) or own_split
            entry = Entry(path, split, _label(row.pop(table.label_column or "", "")), row or None)
            earlier = entries.setdefault(path, entry)
            if (earlier.label, earlier.split) != (entry.label, entry.split):
                raise ValueError(
                    f"{where} lists {written!r} again, with another label or split. Keep one row."
                )
    return list(entries.values())


def _label(cell: str) -> str:
    """Spreadsheets write a missing value as an error, and 1 as 1.0 or 1E+00."""
    if re.fullmatch(r"#?n/a|#[\w/]+[!?]|(?-i:NaN)", cell, re.I):
        return ""
    if re.fullmatch(r"-?\d+([.,]0{1,2}|(\.\d+)?E\+\d\d)", cell):
        number = float(cell.replace(",", "."))
        return str(int(number)) if number.is_integer() else cell
    return cell if cell.isascii() or not cell.isdecimal() else str(int(cell))


class _Finder:
    """Match a written path to a file: exactly, then in any letter case, then by its ending."""

    def __init__(self, root: Path, paths: list[str]) -> None:
        self.root, self.exact = root, set(paths)
        self.by_stem: dict[str, list[str]] = defaultdict(list)

    def find(self, written: str, table: str, split: str, where: str) -> str | None:
        path = written.replace("\\", "/")
        beside = (self.root / table).parent
        target = Path(os.path.normpath(beside / path))
        foreign = PureWindowsPath(path).drive and os.name != "nt"
        found = None
        if not foreign and target.is_relative_to(self.root):
            relative = target.relative_to(self.root).as_posix()
            matches = [relative] if relative in self.exact else self._nearest(relative, path)
            # A split's table speaks of that split's files.
            home = split_named(beside.name) if beside != self.root else None
            if home or (split and len(matches) > 1):
                matches = [m for m in matches if (home or split) in map(split_named, m.split("/"))]
            if len(matches) > 1:
                raise ValueError(
                    f"{where}: {written!r} could be any of {matches[:4]}. Give its path."
                )
            found = matches[0] if matches else None
            if found is None or (self.root / found).resolve().is_relative_to(self.root):
                return found
        raise ValueError(
            f"{where}: {written!r} leads outside the folder{', through a link' if found else ''}. "
            "Keep the files inside it, and write their paths from where the table lies."
        )

    def _nearest(self, relative: str, written: str) -> list[str]:
        def folded(path: str) -> str:
            return "/" + tidy(path).casefold()

        if not self.by_stem:
            for path in sorted(self.exact):
                self.by_stem[_stem(path)].append(path)
        near = {p: (folded(p), folded(p).rpartition(".")[0]) for p in self.by_stem[_stem(relative)]}
        return [path for path, forms in near.items() if folded(relative) in forms] or [
            path for path, forms in near.items() if any(f.endswith(folded(written)) for f in forms)
        ]
