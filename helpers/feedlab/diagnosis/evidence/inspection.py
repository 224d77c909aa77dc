"""Look at one batch after another, and keep none of them."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import torch

from feedlab.diagnosis.evidence import roles
from feedlab.diagnosis.evidence.columns import columns, fields, is_readable, summary, tensors_in
from feedlab.diagnosis.evidence.pictures import Pictures
from feedlab.diagnosis.evidence.samples import Samples, padded_share
from feedlab.diagnosis.evidence.targets import Boxes, Masks, Tokens
from feedlab.diagnosis.findings import Column

RATE_NAMES = ("sampling_rate", "sampling_rates", "sample_rate", "sample_rates", "sr")
LOWEST_RATE = 1000  # Hz: a smaller `sr` is something else, such as a scale factor
SMALLEST_INPUT = 256  # values in a sample: fewer may well be all zero, or the same as another's
SHORTEST_SEQUENCE = 32
PADDED_BATCHES = 16  # in which padding is measured where no mask tells it
MOST_CLASSES = 50_000  # that are counted
MOST_TEXTS = 2000


@dataclass(frozen=True)
class Listed:
    """A column that is a list of tensors with one axis, all alike."""

    count: int
    length: int
    dtype: torch.dtype
    batch_size: int | None  # as another column shows it


class Inspection:
    def __init__(self, class_names: dict[str, list[str]]) -> None:
        self.class_names = class_names
        self.batches = 0
        self.columns: dict[str, Column] = {}
        self.tensors: dict[str, tuple[torch.Size, torch.dtype]] = {}  # as each first came
        self.lists: dict[str, Listed] = {}
        self.opaque: set[str] = set()
        self.not_finite: tuple[int, str, int] | None = None  # the batch, the column, the count
        self.on_cpu = False
        self.rates: set[int] = set()
        self.pictures: Pictures | None = None  # the first such column
        self.sound = self.input = self.labels = ""  # the names of columns
        self.whole_sound = True  # every sample is a whole number
        self.samples = Samples()
        self.classes: Counter[Any] = Counter()
        self.class_runs: list[tuple[int, int]] = []  # each batch's samples and different classes
        self.classes_rise = True
        self._last_class: list[Any] = []
        self.padding: dict[str, list[float]] = {}
        self.boxes: dict[str, Boxes] = {}
        self.masks: dict[str, Masks] = {}
        self.tokens = Tokens()
        self.texts: dict[str, set[str]] = {}

    def add(self, batch: Any) -> None:
        self.batches += 1
        named = dict(columns(batch))
        self._note_structure(named)
        named = dict(fields(named))
        for name, value in named.items():
            self.columns[name] = summary(name, value, self.columns.get(name))
            if name.rpartition(".")[2] in RATE_NAMES:
                self._note_rates(value)
            if isinstance(value, list | tuple) and len(self.texts.get(name, ())) < MOST_TEXTS:
                sentences = (one for one in value if isinstance(one, str) and " " in one)
                self.texts.setdefault(name, set()).update(sentences)
        self.tokens.add(named)
        self._note_input(named, self._note_classes(named))
        if self.pictures:
            self._note_targets(named, self.pictures.name)
        else:
            self._note_padding(named)

    @property
    def by_role(self) -> roles.Roles:
        return roles.Roles(self.input, self.labels, list(self.masks), list(self.boxes))

    @property
    def names(self) -> list[str]:
        """The names of the classes, if the dataset has any that can be for this column."""
        by_column = self.class_names
        return by_column.get(self.labels) or by_column.get("label") or by_column.get("", [])

    def name_of(self, label: Any) -> Any:
        names = self.names
        fits = isinstance(label, int) and 0 <= label < len(names) == len(set(names))
        return names[label] if fits else label

    def _note_structure(self, named: dict[str, Any]) -> None:
        sizes = (len(value) for value in named.values() if is_readable(value) and value.ndim)
        size = next(sizes, None)
        for name, value in named.items():
            parts = list(tensors_in(value))
            if is_readable(value):
                self.tensors.setdefault(name, (value.shape, value.dtype))
                self.on_cpu |= value.is_cpu
            elif len({(part.shape, part.dtype) for part in parts}) == 1 and parts[0].ndim == 1:
                self.lists.setdefault(name, Listed(len(parts), len(parts[0]), parts[0].dtype, size))
            elif not parts and not _is_text_or_numbers(value):
                self.opaque.add(name)
            if not self.not_finite and (count := sum(map(_count_not_finite, parts))):
                self.not_finite = self.batches, name, count

    def _note_rates(self, value: Any) -> None:
        rates = value.tolist() if is_readable(value) else value
        rates = rates if isinstance(rates, list | tuple) else [rates]
        if all(isinstance(r, int | float) and r >= LOWEST_RATE and r % 1 == 0 for r in rates):
            self.rates.update(map(int, rates))

    def _note_classes(self, named: dict[str, Any]) -> list[Any]:
        if self.batches == 1:
            self.labels = roles.class_column(named, list(self.class_names))
        labels = roles.as_classes(named.get(self.labels))
        if not labels or {type(one) for one in self._last_class} - {type(labels[0])}:
            self.labels = ""  # so the first batch only looked like classes
            self.classes.clear()
            return []
        if len(self.classes) < MOST_CLASSES:
            self.classes.update(labels)
        self.class_runs.append((len(labels), len(set(labels))))
        joined, self._last_class = self._last_class + labels, labels[-1:]
        self.classes_rise &= joined == sorted(joined)
        return labels

    def _note_input(self, named: dict[str, Any], labels: list[Any]) -> None:
        for name, value in named.items():
            if not self.pictures and (stacks := roles.as_pictures(name, value)):
                self.pictures = Pictures(name, stacks[0])
            if not self.sound and roles.as_sounds(name, value):
                self.sound = name
        if not self.input:
            features = (name for name, value in named.items() if _as_features(name, value))
            self.input = self.pictures.name if self.pictures else self.sound or next(features, "")
        if self.pictures:
            self.pictures.add(roles.as_pictures(self.pictures.name, named.get(self.pictures.name)))
        if self.sound and self.whole_sound:
            stacks = roles.as_sounds(self.sound, named.get(self.sound))
            self.whole_sound = all(not stack.float().frac().any() for stack in stacks)
        self.samples.add(as_input(self.input, named.get(self.input)), labels)

    def _note_targets(self, named: dict[str, Any], pictures: str) -> None:
        own = roles.as_pictures(pictures, named.get(pictures))
        stacks = [stack for name in named for stack in roles.as_pictures(name, named[name])]
        for name, value in named.items():
            if name == pictures or not own:
                continue
            if each := roles.as_boxes(name, value):
                self.boxes.setdefault(name, Boxes()).add(
                    each, own, stacks, roles.stated_format(value)
                )
            elif each := roles.as_masks(name, value):
                self.masks.setdefault(name, Masks()).add(each, own)

    def _note_padding(self, named: dict[str, Any]) -> None:
        mask: Any = named.get("attention_mask")
        if is_readable(mask) and mask.ndim == 2 and not mask.is_floating_point():
            self.padding.setdefault("attention_mask", []).append(1 - float(mask.float().mean()))
        elif self.batches <= PADDED_BATCHES:
            name = "input_ids" if "input_ids" in named else self.input
            value: Any = named.get(name)
            long = is_readable(value) and max(value.shape[1:], default=0) >= SHORTEST_SEQUENCE
            if long and value.ndim in (2, 3):
                steps = value.squeeze(1) if value.ndim == 3 else value
                self.padding.setdefault(name, []).append(padded_share(steps))


def as_input(name: str, value: Any) -> roles.Stacks:
    return (
        roles.as_pictures(name, value) or roles.as_sounds(name, value) or _as_features(name, value)
    )


def _as_features(name: str, value: Any) -> roles.Stacks:
    wide = is_readable(value) and value.numel() and value.shape[1:].numel() >= SMALLEST_INPUT
    if wide and value.is_floating_point() and not roles.says(name, roles.MASKS):
        return [value.detach()[:, None]]
    return []


def _count_not_finite(values: torch.Tensor) -> int:
    if not values.is_floating_point() or values.sum().isfinite():
        return 0
    is_additive_mask = ((values == 0) | values.isneginf()).all()
    return 0 if is_additive_mask else int((~values.isfinite()).sum())


def _is_text_or_numbers(value: Any) -> bool:
    if isinstance(value, list | tuple) and value:
        value = value[0]
    return isinstance(value, str | bytes | int | float | None)
