"""What leaves no trace in a batch, seen by watching the libraries' calls as it is made.

This uses Python's profiling hook, so nothing is patched, and only one thread is seen.
"""

import sys
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from time import perf_counter
from types import FrameType
from typing import Any

from feedlab.diagnosis.evidence.audio_calls import AudioCalls
from feedlab.diagnosis.evidence.errands import Source
from feedlab.diagnosis.evidence.image_calls import ImageCalls
from feedlab.diagnosis.parts import with_the_hook_free

SEEDING = {("torch.random", "manual_seed"), ("random", "seed")}


@dataclass
class Calls:
    images: ImageCalls = field(default_factory=ImageCalls)
    audio: AudioCalls = field(default_factory=AudioCalls)
    reseeds: bool = False

    def on_event(self, frame: FrameType, event: str, result: Any) -> None:
        if event not in ("call", "return"):
            return
        module, function = frame.f_globals.get("__name__") or "", frame.f_code.co_name
        with suppress(Exception):  # a call that we misread must not break the user's loader
            if event == "call":
                self.reseeds |= (module, function) in SEEDING
                self.images.on_call(module, function, frame)
                self.audio.on_call(module, function, frame)
            else:
                self.images.on_return(module, function, result)
                self.audio.on_return(module, function, frame, result)


def watch(source: Source, indices: list[Any] | None, batches: int, seconds: float) -> Calls:
    calls, deadline = Calls(), perf_counter() + seconds

    def watched() -> None:
        sys.setprofile(calls.on_event)
        try:
            for _ in islice(source.batches(indices), batches):
                if perf_counter() > deadline:
                    break
        finally:
            sys.setprofile(None)

    with_the_hook_free(watched)
    calls.audio.clips.clear()
    return calls
