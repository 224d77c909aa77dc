"""What leaves no trace in a batch, seen by watching the libraries' calls as it is made.

This uses Python's profiling hook, on this thread and on those of thread pools.
"""

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from time import perf_counter
from types import FrameType
from typing import Any

from feedlab.diagnosis.evidence import geometry, roles
from feedlab.diagnosis.evidence.audio_calls import AudioCalls
from feedlab.diagnosis.evidence.columns import fields, mark
from feedlab.diagnosis.evidence.image_calls import Decoded, ImageCalls, opencv_visible
from feedlab.diagnosis.evidence.probes import Source
from feedlab.diagnosis.parts import around_pooled_work, gist_of, users_line, with_the_hook_free

SEEDING = {("torch.random", "manual_seed"), ("random", "seed")}


@dataclass
class Trace:
    """One sample that was read alone, beside the files that were decoded for it."""

    decoded: list[Decoded]
    label: Any = None
    input: bytes = b""  # its hash
    size: tuple[int, ...] = ()  # of its picture
    tiles: int = 1  # or frames
    picture: Any = None  # a thumbnail
    mask: Any = None  # likewise
    boxes: Any = None  # as thumbnails: those in the annotations, and those that were delivered

    def is_same_sample(self, other: "Trace") -> bool:
        if self.decoded and other.decoded:
            return self.decoded[0].digest == other.decoded[0].digest
        return self.input == other.input != b""


@dataclass
class Calls:
    decoded: list[Decoded] = field(default_factory=list)  # since the last batch
    images: ImageCalls = field(default_factory=ImageCalls)
    audio: AudioCalls = field(default_factory=AudioCalls)
    traces: list[Trace] = field(default_factory=list)
    places: dict[str, str] = field(default_factory=dict)  # the user's line, by the kind of call
    misread: str = ""  # a call that we could not follow

    def on_event(self, frame: FrameType, event: str, result: Any) -> None:
        if event not in ("call", "return"):
            return
        module, function = frame.f_globals.get("__name__") or "", frame.f_code.co_name
        try:
            if event == "return":
                kind = self.images.on_return(module, function, frame, result, self.decoded)
                kind = kind or self.audio.on_return(module, function, frame, result, self.decoded)
            elif (module, function) in SEEDING:
                kind = "seed"
            else:
                kind = self.images.on_call(module, function, frame)
                kind = kind or self.audio.on_call(module, function, frame)
            if kind and not self.places.get(kind):
                self.places[kind] = users_line(frame)
        except Exception as error:  # a call that we misread must not break the user's loader
            self.misread = f"`{module}.{function}` raised {gist_of(error)}"

    def hooked(self, work: Callable[[], Any]) -> Any:
        sys.setprofile(self.on_event)
        try:
            return work()
        finally:
            sys.setprofile(None)

    def note(self, batch: Any, names: roles.Roles, *, alone: bool) -> None:
        named, trace = dict(fields(batch)), Trace(self.decoded)
        annotated, self.decoded, self.images.annotated = self.images.annotated, [], None
        for clips in roles.as_sounds(names.input, named.get(names.input)):
            self.audio.on_delivery(clips)
        if not alone:
            return
        trace.label = next(iter(roles.as_classes(named.get(names.labels))), None)
        trace.input = mark(named[names.input][0]) if names.input in named else b""
        for pictures in roles.as_pictures(names.input, named.get(names.input))[:1]:
            frame = pictures[0] if pictures.ndim == 4 else pictures[0, :, 0]
            trace.tiles = 1 if pictures.ndim == 4 else pictures.shape[2]
            trace.size, trace.picture = frame.shape[-2:], geometry.thumbnail(frame)
            for name in names.masks[:1]:
                trace.mask = next(iter(geometry.layers_of(name, named[name], trace.size)), None)
            for name in names.boxes[:1] if annotated and trace.decoded else ():
                stored = geometry.box_layer(annotated[0], annotated[1], trace.decoded[0].size)
                trace.boxes = [
                    [stored] * len(roles.BOX_FORMATS),
                    geometry.layers_of(name, named[name], trace.size),
                ]
        self.traces.append(trace)


def watch(source: Source, indices: Any, names: roles.Roles, seconds: float) -> Calls:
    """`indices` is a list of single samples or of batches, or for a stream a count of batches."""
    calls, deadline = Calls(), perf_counter() + seconds
    is_stream = isinstance(indices, int)
    alone = not is_stream and source.batched and isinstance(indices[0], int)

    def watched() -> None:
        batches: Iterator[Any]
        if is_stream:
            batches = islice(source.batches(None), indices)
        else:
            batches = map(source.read_one if alone else source.read, indices)
        while (batch := calls.hooked(partial(next, batches, None))) is not None:
            calls.note(batch, names, alone=alone)
            if perf_counter() > deadline:
                break

    with opencv_visible(), around_pooled_work(calls.hooked):
        with_the_hook_free(watched)
    calls.audio.clips.clear()
    return calls
