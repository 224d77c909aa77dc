"""Faults that leave no trace in a batch, caught by watching the libraries' calls as it is made."""

import sys
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from types import FrameType
from typing import Any

import numpy as np
from PIL import Image

from feedlab.diagnosis.findings import Finding

ORIENTATION = 0x0112
NOT_UPRIGHT = range(2, 9)  # EXIF's orientations other than 1
KEPT_CLIPS = 256  # the last that were decoded: a large batch's worth
DEEP_PEAK = 300  # clearly above 255, which resizing an 8-bit image may overshoot a little
COMPARED_ROWS = 8  # stereo that is the wrong way round has a row for every sample
COMPARED_SAMPLES = 256  # about so many of a clip, since each is held against every kept clip
SHORTEST_CLIP, SILENCE = 100, 1e-4  # shorter or flatter clips could be equal by chance
SAME_SAMPLE = 1e-6  # float32's rounding, far below a step of 16-bit audio


class Watcher:
    """Uses Python's profiling hook, so nothing is patched, and only this thread is seen."""

    def __init__(self) -> None:
        self.found: dict[str, Finding] = {}
        # Each is an array of (channels, samples), and its rate.
        self.clips: deque[tuple[np.ndarray, int]] = deque(maxlen=KEPT_CLIPS)
        self.saw_extractor = False
        self.sideways, self.turned = 0, False

    @contextmanager
    def watching(self) -> Iterator[None]:
        before = sys.getprofile()
        sys.setprofile(self._on_event)
        try:
            yield
        finally:
            sys.setprofile(before)

    def findings(self) -> list[Finding]:
        if self.sideways and not self.turned:
            tagged = f"{self.sideways} of the images opened say in EXIF that they must be turned"
            self._report("exif-ignored", f"{tagged}, and none was.")
        return list(self.found.values())

    def _report(self, code: str, message: str) -> None:
        self.found.setdefault(code, Finding(code, message))

    def _on_event(self, frame: FrameType, event: str, result: Any) -> None:
        if event not in ("call", "return"):
            return
        module, function = frame.f_globals.get("__name__") or "", frame.f_code.co_name
        with suppress(Exception):  # a call that we misread must not break the user's loader
            if event == "return":
                self._on_return(module, function, frame, result)
            elif module.startswith("PIL.") and function in (
                "exif_transpose",
                "transpose",
                "rotate",
            ):
                self.turned = True
            elif module == "PIL.Image" and function == "convert":
                image, mode = frame.f_locals["self"], frame.f_locals["mode"]
                if (
                    image.mode[0] in "IF"
                    and mode in ("RGB", "L")
                    and np.max(np.asarray(image)) > DEEP_PEAK
                ):
                    clipped = "which clips all above 255 to white"
                    self._report(
                        "image-mode", f"A {image.mode} image went through `convert`, {clipped}."
                    )
            elif module.startswith("transformers.") and function == "__call__":
                self._on_preprocessor(frame.f_locals)

    def _on_return(self, module: str, function: str, frame: FrameType, result: Any) -> None:
        if module == "soundfile" and function == "read" and "self" in frame.f_locals:
            self.clips.append((np.atleast_2d(result.T), frame.f_locals["self"].samplerate))
        elif type(result).__name__ == "AudioSamples":  # torchcodec's
            self.clips.append((result.data.numpy(), result.sample_rate))
        elif (
            module.startswith("datasets.")
            and function == "__getitem__"
            and isinstance(result, Mapping)
        ):
            for value in result.values():  # rows that hold decoded samples beside their rate
                for clip in value if isinstance(value, list) else [value]:
                    if isinstance(clip, Mapping) and "array" in clip:
                        self.clips.append(
                            (np.atleast_2d(clip["array"]), int(clip["sampling_rate"]))
                        )
        elif module == "PIL.Image" and function == "open" and result.format in ("JPEG", "MPO"):
            self.sideways += result.getexif().get(ORIENTATION, 1) in NOT_UPRIGHT

    def _on_preprocessor(self, arguments: Mapping[str, Any]) -> None:
        preprocessor = arguments["self"]
        if "raw_speech" in arguments:
            self.saw_extractor, given = True, arguments["raw_speech"]
            several = isinstance(given, list | tuple) and np.ndim(given[0])
            for clip in given if several else [given]:
                self._check_clip(np.asarray(clip), preprocessor, arguments.get("truncation", False))
        elif hasattr(preprocessor, "do_rescale"):
            options, given = arguments.get("kwargs", {}), arguments["images"]
            converts = options.get("do_convert_rgb", getattr(preprocessor, "do_convert_rgb", None))
            images = given if isinstance(given, list | tuple) else [given]
            if not converts and any(isinstance(i, Image.Image) and i.mode == "P" for i in images):
                taken = "which takes its palette positions for brightness"
                self._report("image-mode", f"A palette image reached the processor, {taken}.")

    def _check_clip(self, given: np.ndarray, extractor: Any, truncation: bool) -> None:
        wanted = extractor.sampling_rate
        for stored, rate in self.clips:
            if len(stored) > 1 and given.shape in (stored.shape, stored.T.shape):
                taken = f"which takes it for {len(given):,} clips"
                self._report(
                    "stereo-as-batch", f"An array of {given.shape} reached the extractor, {taken}."
                )
            if rate != wanted and any(
                _is_start_of(row, stored) for row in np.atleast_2d(given)[:COMPARED_ROWS]
            ):
                self._report(
                    "sampling-rate",
                    f"A clip recorded at {rate:,} Hz reached the extractor unchanged. The model "
                    f"expects {wanted:,} Hz, so it hears it at {wanted / rate:.2g}× its speed.",
                )
        longest = getattr(extractor, "n_samples", None)
        if truncation and longest and given.shape[-1] > longest:
            lengths = f"{given.shape[-1] / wanted:.1f} s reached the extractor"
            self._report("audio-cut", f"A clip of {lengths}, which keeps {longest / wanted:.0f} s.")


def _is_start_of(given: np.ndarray, stored: np.ndarray) -> bool:
    """Whether these are the stored samples themselves, perhaps cut or padded at the end."""
    length = min(len(given), stored.shape[1])
    places = slice(0, length, length // COMPARED_SAMPLES | 1)
    ours, theirs = given[places], stored[:, places]
    varies = length > SHORTEST_CLIP and np.ptp(ours) > SILENCE
    return bool(varies) and any(
        np.allclose(ours, one, atol=SAME_SAMPLE) for one in (theirs.mean(0), *theirs)
    )
