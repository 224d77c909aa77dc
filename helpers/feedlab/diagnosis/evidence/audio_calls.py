"""What was decoded, and what then reached a filter bank, a feature extractor or the batch."""

import zlib
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import product
from types import FrameType
from typing import Any

import numpy as np

from feedlab.diagnosis.evidence.image_calls import Decoded

KEPT_CLIPS = 256  # the last that were decoded: a large batch's worth
COMPARED_ROWS = 8  # stereo that is the wrong way round has a row for every sample
SEARCHES, SEARCHED_SAMPLES = 200, 200_000  # a search takes about 10 ms at this length
EXCERPT = 400  # samples: less could be alike by chance
ALIKE = 0.99  # a correlation that leaves room for a little added noise
SILENCE = 1e-4
PURE_TONE = 0.8  # of the energy, in three frequencies
SAME_SAMPLE = 1e-6  # float32's rounding, far below a step of 16-bit audio
SPEED_CHANGE = 1.35  # resampling from a rate that is off by less is an augmentation
# Functions that are told a clip's rate: their arguments for the clip, and for that rate.
TOLD_THE_RATE = {
    ("torchaudio.compliance.kaldi", "fbank"): ("waveform", "sample_frequency"),
    ("torchaudio.compliance.kaldi", "spectrogram"): ("waveform", "sample_frequency"),
    ("torchaudio.functional.functional", "resample"): ("waveform", "orig_freq"),
    ("librosa.feature.spectral", "melspectrogram"): ("y", "sr"),
    ("librosa.core.audio", "resample"): ("y", "orig_sr"),
}
LOWEST_RATE = 4000  # Hz: a smaller `orig_freq` is one side of a ratio


@dataclass
class AudioCalls:
    # Each is an array of (channels, samples), and its rate.
    clips: deque[tuple[np.ndarray, int]] = field(default_factory=lambda: deque(maxlen=KEPT_CLIPS))
    decoded_rates: set[int] = field(default_factory=set)
    extractor_rate: int | None = None
    wrong_rate: tuple[str, int, int] | None = None  # who got a clip, at what rate, and its own
    delivered_rates: set[int] = field(default_factory=set)  # of clips that were not resampled
    filter_rates: set[int] = field(default_factory=set)  # that filter banks were told
    target_rates: set[int] = field(default_factory=set)  # that clips were resampled to
    stereo_shape: tuple[int, ...] | None = None
    cut: tuple[float, float] | None = None  # the seconds that came, and those that are kept
    peak: float = 0.0  # of what reached something to which the scale matters
    kaldi_peak: float = 0.0  # Kaldi's own models take samples in the range of 16 bits
    searches: int = 0

    def on_call(self, module: str, function: str, frame: FrameType) -> str | None:
        if module.startswith("transformers.") and function == "__call__":
            if (given := frame.f_locals.get("raw_speech")) is not None:
                several = isinstance(given, list | tuple) and np.ndim(given[0])
                for clip in given if several else [given]:
                    self._on_extractor(np.asarray(clip), frame.f_locals)
                return "features"
        elif module.startswith("torchaudio.functional") and function == "spectrogram":
            self.peak = max(self.peak, float(frame.f_locals["waveform"].abs().max()))
            return "features"
        elif names := TOLD_THE_RATE.get((module, function)):
            if module.endswith("kaldi"):
                peak = float(frame.f_locals["waveform"].abs().max())
                self.kaldi_peak = max(self.kaldi_peak, peak)
            target = frame.f_locals.get("new_freq") or frame.f_locals.get("target_sr") or 0
            self.target_rates |= {int(target)} if target >= LOWEST_RATE else set()
            return self._on_rate(f"`{function}`", *(frame.f_locals[name] for name in names))
        elif module.startswith("torchaudio.transforms") and function == "forward":
            transform = frame.f_locals["self"]
            rate = getattr(transform, "sample_rate", getattr(transform, "orig_freq", 0))
            return self._on_rate(
                f"`{type(transform).__name__}`", frame.f_locals.get("waveform"), rate
            )
        return None

    def on_return(
        self, module: str, function: str, frame: FrameType, result: Any, decoded: list[Decoded]
    ) -> str | None:
        clips = []
        if result is None:
            return None
        if module == "soundfile" and function == "read" and "self" in frame.f_locals:
            clips = [(result.T, frame.f_locals["self"].samplerate, frame.f_locals["self"].name)]
        elif module == "scipy.io.wavfile" and function == "read":
            clips = [(result[1].T, result[0], frame.f_locals["filename"])]
        elif module.startswith("torchcodec.") and function == "get_samples_played_in_range":
            clips = [(result.data.numpy(), result.sample_rate, "")]
        elif module.startswith("datasets.") and function == "__getitem__":
            # Rows that hold decoded samples beside their rate.
            for value in result.values() if isinstance(result, Mapping) else ():
                for clip in value if isinstance(value, list) else [value]:
                    if isinstance(clip, Mapping) and {"array", "sampling_rate"} <= clip.keys():
                        clips.append((clip["array"], clip["sampling_rate"], ""))
        for samples, rate, name in clips:
            self.clips.append((np.atleast_2d(samples), int(rate)))
            self.decoded_rates.add(int(rate))
            decoded.append(Decoded(str(name), zlib.crc32(np.asarray(samples).tobytes())))
        return "decode" if clips else None

    def on_delivery(self, clips: Any) -> None:
        for clip in clips[:COMPARED_ROWS]:
            rates = self._rates_of(
                clip.float().cpu().numpy(), lambda r: r not in self.delivered_rates
            )
            self.delivered_rates.update(rates)

    def _on_rate(self, who: str, given: Any, wanted: int) -> str | None:
        resamples = "resample" in who.lower()

        def is_wrong(rate: int) -> bool:
            return max(rate / wanted, wanted / rate) > (SPEED_CHANGE if resamples else 1)

        if given is not None and wanted >= LOWEST_RATE and not self.wrong_rate:
            self.filter_rates |= set() if resamples else {int(wanted)}
            samples = np.asarray(given.detach().cpu() if hasattr(given, "detach") else given)
            for rate in self._rates_of(samples.reshape(-1, samples.shape[-1]), is_wrong):
                self.wrong_rate = who, rate, int(wanted)
                return "wrong rate"
        return None

    def _on_extractor(self, given: np.ndarray, arguments: Mapping[str, Any]) -> None:
        extractor = arguments["self"]
        self.extractor_rate = wanted = extractor.sampling_rate
        if not getattr(extractor, "do_normalize", False) or extractor.feature_size > 1:
            self.peak = max(self.peak, float(np.abs(given).max()))
        longest = getattr(extractor, "n_samples", None)
        if arguments.get("truncation") and longest and given.shape[-1] > longest:
            self.cut = given.shape[-1] / wanted, longest / wanted
        if any(len(one) > 1 and given.shape in (one.shape, one.T.shape) for one, _ in self.clips):
            self.stereo_shape = given.shape
        self._on_rate("the extractor", given, wanted)

    def _rates_of(self, given: np.ndarray, matters: Callable[[int], bool]) -> Iterator[int]:
        """The rate of the decoded clip that these samples are from, if they were not resampled."""
        for stored, rate in reversed(self.clips):
            ways = [stored.mean(0), *stored] if len(stored) > 1 else stored
            pairs = product(given[:COMPARED_ROWS], ways)
            if matters(rate) and any(self._is_part_of(row, way) for row, way in pairs):
                yield rate
                return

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
