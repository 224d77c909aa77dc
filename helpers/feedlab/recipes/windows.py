"""Audio tagging: windows of one length from long recordings, each with the sounds that it holds."""

import math
import random
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.nn.functional import pad
from torch.utils.data import Dataset

from .audio import OVERSHOOT, read_audio, seconds_of
from .labels import as_list, is_missing
from .ranks import fresh_place, seeded
from .samples import THREADS, Sample, Transform, by_name, in_threads, undecoded
from .sources import Part, name_of
from .times import check_time_columns, part_of


class Event(NamedTuple):
    start: float
    end: float
    label: int


class AudioWindows(Dataset):
    """Windows of `seconds`, as "audio" `(T,)` and "labels" with a 0 or 1 for each of the `names`.

    `events` is a table with a row for each sound: its recording as "audio", its "label" or a list
    of them, and "start" and "end" in seconds. With no times, a label holds for the whole recording.
    With no label, the row lists a recording that may have no sounds.

    A window has a label if it holds at least `least` seconds of the event, or half of a shorter
    one. An epoch has as many windows of a recording as it takes to cover it. In `training` each
    lies at random, and otherwise they lie end to end. Silence fills what a recording is too short
    for, after `transform` has had the clip.
    """

    def __init__(
        self,
        events: Any,
        seconds: float,
        *,
        names: Sequence[str],
        training: bool = True,
        least: float = 0.1,
        sampling_rate: int = 16000,
        transform: Transform | None = None,
    ) -> None:
        if not 0 < least <= seconds:
            raise ValueError(f"Got {seconds=} and {least=}: give 0 < least <= seconds.")
        self.seconds, self.names, self.training = seconds, as_list(names), training
        self.least, self.rate, self.transform = least, sampling_rate, transform
        rows_of: dict[Any, list[Mapping[str, Any]]] = {}
        for row in _rows(events):
            rows_of.setdefault(_identity(row["audio"]), []).append(row)
        self.files = [rows[0]["audio"] for rows in rows_of.values()]
        self.lengths = in_threads(THREADS, seconds_of, self.files)
        self.events = [
            [event for row in rows for event in self._events_in(row, length)]
            for rows, length in zip(rows_of.values(), self.lengths, strict=True)
        ]
        self.windows = [
            (recording, number * seconds)
            for recording, length in enumerate(self.lengths)
            for number in range(max(1, math.ceil((length - least) / seconds)))
        ]

    def _events_in(self, row: Mapping[str, Any], length: float) -> list[Event]:
        part = part_of(row["audio"], row.get("start"), row.get("end"))
        start, end = (part.start, part.end) if isinstance(part, Part) else (0, None)
        end = length if end is None else end
        if not 0 <= start < min(end, length) or end > length + OVERSHOOT:
            raise ValueError(f"{name_of(part)} is no part of its {length:g} s. Give seconds.")
        labels = np.atleast_1d(np.array(row["label"], object)).tolist()
        labels = [label.strip() if isinstance(label, str) else label for label in labels]
        if unknown := [x for x in labels if not is_missing(x) and x not in self.names]:
            raise ValueError(f"{name_of(part)} has the label {unknown[0]!r}. Add it to `names`.")
        return [Event(start, end, self.names.index(x)) for x in labels if not is_missing(x)]

    def __len__(self) -> int:
        return len(self.windows)

    def __getitem__(self, index: int) -> Sample:
        recording, start = self.windows[index]
        length, samples = self.lengths[recording], round(self.seconds * self.rate)
        with seeded(*fresh_place()):
            if self.training:
                start = random.uniform(0, max(length - self.seconds, 0))
            end = min(start + self.seconds, length)
            clip = read_audio(self.files[recording], self.rate, start=start, end=end)
            changed = self.transform(clip) if self.transform else clip
        if len(changed) > samples:  # a slower clip's last sounds are cut off below
            end = start + (end - start) * samples / len(changed)
        labels = self.labels_of(self.events[recording], start, end)
        return {"audio": pad(changed, (0, samples - len(changed))), "labels": labels}

    def labels_of(self, events: list[Event], start: float, end: float) -> torch.Tensor:
        labels = torch.zeros(len(self.names))
        for event in events:
            inside = min(event.end, end) - max(event.start, start)
            if inside >= min(self.least, (event.end - event.start) / 2):
                labels[event.label] = 1
        return labels


def _rows(events: Any) -> list[dict[str, Any]]:
    """Of a DataFrame, a list of dicts, or a `datasets` table, whose classes get their names."""
    if not hasattr(events, "cast_column"):
        rows = events.to_dict("records") if hasattr(events, "iloc") else list(events)
    else:
        rows = list(undecoded(events, "audio"))
        feature = events.features.get("label")
        if names := getattr(getattr(feature, "feature", feature), "names", None):
            rows = [{**row, "label": by_name(row["label"], names)} for row in rows]
    columns = list(rows[0]) if rows else []
    if not {"audio", "label"} <= set(columns):
        raise ValueError(f'A row needs "audio" and "label". Rename the columns {columns}.')
    check_time_columns(columns)
    return rows


def _identity(audio: Any) -> Any:
    return (audio.get("bytes") or audio["path"]) if isinstance(audio, Mapping) else str(audio)
