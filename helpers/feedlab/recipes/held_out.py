"""Hold out rows for validation, so that nothing in them is trained on under another name."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

from .duplicates import duplicate_rows, same_recordings
from .labels import as_list, is_missing
from .samples import Files


def hold_out(
    table: Any,
    share: float = 0.2,
    *,
    groups: Iterable[Any] | None = None,
    seed: int = 0,
    by_class: bool = True,
    **reading: Any,
) -> tuple[Any, Any]:
    """A `datasets` table as `(train, validation)`. Copies of a file stay on one side.

    `groups` gives each row's speaker, patient or video. Whole groups are held out, as near to
    `share` of each class as they allow. `reading` is for the decoder, such as `white`.

    A class with one group stays in training. The parts of a recording stay on one side, unless
    there is only one recording.
    """
    if not hasattr(table, "select"):
        raise TypeError("Give a `datasets` table, as `load_splits` or `Dataset.from_pandas` makes.")
    if not 0 < share < 1:
        raise ValueError(f"share must be between 0 and 1, not {share}.")
    firsts = copy_groups(table, groups=groups, **reading)
    has_classes = by_class and "label" in table.column_names
    labels = table.with_format(None)["label"][:] if has_classes else [0] * len(table)
    sizes, classes_in = Counter(firsts), defaultdict[int, set[Any]](set)
    for first, label in zip(firsts, labels, strict=True):
        classes_in[first].add(label)
    strata = defaultdict[Any, list[int]](list)
    is_mixed = sum(len(classes) > 1 for classes in classes_in.values()) > len(sizes) / 10
    for first in sizes:  # a group of several classes belongs to none of them
        strata[None if is_mixed else labels[first]].append(first)
    if len(strata) > len(sizes) * (0.5 if groups is None else 0.9):
        raise ValueError(
            f"{len(sizes):,} different samples or groups, in {len(set(labels)):,} class(es), are "
            "too few to hold some out. Add files, or check which column holds the classes."
        )
    rng = random.Random(seed)
    chosen = {
        first for members in strata.values() for first in _share_of(members, sizes, share, rng)
    }
    kept, held = (
        [n for n, one in enumerate(firsts) if (one in chosen) == s] for s in (False, True)
    )
    if lost := {labels[row] for row in held} - {labels[row] for row in kept} - {-1}:
        raise ValueError(
            f"No rows of the classes {sorted(lost)} are left to train on. Try another `seed`."
        )
    return table.select(kept, keep_in_memory=True), table.select(held, keep_in_memory=True)


def _share_of(
    groups: list[int], sizes: Counter[int], share: float, rng: random.Random
) -> list[int]:
    """Random groups, each of which brings the rows nearer to `share`. One is always left."""
    missing, chosen = share * sum(sizes[group] for group in groups), []
    for group in rng.sample(groups, len(groups)):
        if sizes[group] < 2 * missing:
            chosen.append(group)
            missing -= sizes[group]
    return (chosen or [min(groups, key=sizes.__getitem__)])[: len(groups) - 1]


def copy_groups(table: Any, *, groups: Iterable[Any] | None = None, **reading: Any) -> list[int]:
    """For each row, the first row that is a copy of it, or is linked to it through `groups`.

    Pictures may have been resized. Clips must be the same file, or parts of one of several.
    """
    links = (
        _same_recordings(table)
        if "audio" in table.column_names
        else duplicate_rows(table, **reading)
    )
    if groups is not None:
        if len(names := as_list(groups)) != len(table) or any(
            is_missing(name) for name in names if not isinstance(name, tuple)
        ):
            raise ValueError(f"`groups` must name a group for each of the {len(table):,} rows.")
        starts: dict[Any, int] = {}
        links += [(starts.setdefault(name, row), row) for row, name in enumerate(names)]
    firsts = list(range(len(table)))

    def first_of(row: int) -> int:
        while firsts[row] != row:
            firsts[row] = firsts[firsts[row]]  # which shortens the way for the next search
            row = firsts[row]
        return row

    for link in links:
        low, high = sorted(map(first_of, link))
        firsts[high] = low
    return [first_of(row) for row in range(len(table))]


def _same_recordings(table: Any) -> list[tuple[int, int]]:
    groups = same_recordings(Files(table, "audio"))
    is_one_recording = "start" in table.column_names and [*map(len, groups)] == [len(table)]
    return [] if is_one_recording else [(group[0], row) for group in groups for row in group[1:]]
