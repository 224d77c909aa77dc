"""What was decoded, and what then reached a feature extractor."""

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

import numpy as np

KEPT_CLIPS = 256  # the last that were decoded: a large batch's worth
COMPARED_ROWS = 8  # stereo that is the wrong way round has a row for every sample
SEARCHES, SEARCHED_SAMPLES = 200, 200_000  # a search takes about 10 ms at this length
EXCERPT = 400  # samples: less could be alike by chance
ALIKE = 0.99  # a correlation that leaves room for a little added noise
SILENCE = 1e-4
PURE_TONE = 0.8  # of the energy, in three frequencies
SAME_SAMPLE = 1e-6  # float32's rounding, far below a step of 16-bit audio


@dataclass
class AudioCalls:
    # Each is an array of (channels, samples), and its rate.
    clips: deque[tuple[np.ndarray, int]] = field(default_factory=lambda: deque(maxlen=KEPT_CLIPS))
    decoded_rates: set[int] = field(default_factory=set)
    extractor_rate: int | None = None
    unresampled_rate: int | None = None  # of a clip that reached the extractor at another rate
    stereo_shape: tuple[int, ...] | None = None
    cut: tuple[float, float] | None = None  # the seconds that came, and those that are kept
    peak: float = 0.0  # of what reached something to which the scale matters
    searches: int = 0

    def on_call(self, module: str, function: str, frame: FrameType) -> None:
        if module.startswith("transformers.") and function == "__call__":
            if (given := frame.f_locals.get("raw_speech")) is not None:
                several = isinstance(given, list | tuple) and np.ndim(given[0])
                for clip in given if several else [given]:
                    self._on_extractor(np.asarray(clip), frame.f_locals)
        elif module.startswith("torchaudio.functional") and function == "spectrogram":
            self.peak = max(self.peak, float(frame.f_locals["waveform"].abs().max()))

    def on_return(self, module: str, function: str, frame: FrameType, result: Any) -> None:
        if module == "soundfile" and function == "read" and "self" in frame.f_locals:
            self._keep(result.T, frame.f_locals["self"].samplerate)
        elif module == "scipy.io.wavfile" and function == "read":
            self._keep(result[1].T, result[0])
        elif type(result).__name__ == "AudioSamples":  # torchcodec's
            self._keep(result.data.numpy(), result.sample_rate)
        elif module.startswith("datasets.") and function == "__getitem__":
            # Rows that hold decoded samples beside their rate.
            for value in result.values() if isinstance(result, Mapping) else ():
                for clip in value if isinstance(value, list) else [value]:
                    if isinstance(clip, Mapping) and "array" in clip:
                        self._keep(clip["array"], clip["sampling_rate"])

    def _keep(self, samples: Any, rate: int) -> None:
        self.clips.append((np.atleast_2d(samples), int(rate)))
        self.decoded_rates.add(int(rate))

    def _on_extractor(self, given: np.ndarray, arguments: Mapping[str, Any]) -> None:
        extractor = arguments["self"]
        self.extractor_rate = wanted = extractor.sampling_rate
        if not getattr(extractor, "do_normalize", False) or extractor.feature_size > 1:
            self.peak = max(self.peak, float(np.abs(given).max()))
        longest = getattr(extractor, "n_samples", None)
        if arguments.get("truncation") and longest and given.shape[-1] > longest:
            self.cut = given.shape[-1] / wanted, longest / wanted
        for stored, rate in reversed(self.clips):
            if len(stored) > 1 and given.shape in (stored.shape, stored.T.shape):
                self.stereo_shape = given.shape
            if rate != wanted and not self.unresampled_rate:
                rows = np.atleast_2d(given)[:COMPARED_ROWS]
                ways = [stored.mean(0), *stored] if len(stored) > 1 else stored
                if any(self._is_part_of(row, way) for row in rows for way in ways):
                    self.unresampled_rate = rate

    def _is_part_of(self, given: np.ndarray, stored: np.ndarray) -> bool:
        """Whether these are the stored samples, perhaps cut, padded or at another volume."""
        if min(len(given), len(stored)) < EXCERPT or np.ptp(given) < SILENCE:
            return False
        start = min(
            int(np.abs(given[: len(stored)]).argmax()), min(len(given), len(stored)) - EXCERPT
        )
        excerpt = given[start : start + EXCERPT].astype(np.float64)
        if np.allclose(excerpt, stored[start : start + EXCERPT], atol=SAME_SAMPLE):
            return bool(np.ptp(excerpt) > SILENCE)
        power = np.sort(np.abs(np.fft.rfft(excerpt * np.hanning(EXCERPT))) ** 2)
        if power[-3:].sum() > PURE_TONE * power.sum():  # resampled, it is like any other tone
            return False
        self.searches += 1
        where = (
            slice(SEARCHED_SAMPLES) if self.searches <= SEARCHES else slice(start, start + EXCERPT)
        )
        return _best_match(excerpt, stored[where].astype(np.float64)) > ALIKE


def _best_match(excerpt: np.ndarray, whole: np.ndarray) -> float:
    """The highest correlation, at any offset."""
    centred = excerpt - excerpt.mean()
    sums, squares = (np.cumsum(np.r_[0, values]) for values in (whole, whole**2))
    sums, squares = (values[EXCERPT:] - values[:-EXCERPT] for values in (sums, squares))
    energy = squares - sums**2 / EXCERPT
    audible = np.maximum(energy, SILENCE * energy.max())  # or rounding would decide
    norms = np.sqrt(audible * (centred @ centred))
    return float((np.correlate(whole, centred) / np.maximum(norms, np.finfo(float).tiny)).max())
