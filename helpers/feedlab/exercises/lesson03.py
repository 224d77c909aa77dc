"""Checks for lesson 03."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

import torch
from transformers import Wav2Vec2FeatureExtractor

from feedlab.exercises.devices import Elsewhere
from feedlab.exercises.judging import (
    Answer,
    Wrong,
    call_unchanged,
    close,
    expect,
    expect_no_loop,
    expect_tensor,
    expect_type,
    speed_remark,
)
from feedlab.exercises.lesson02 import as_float32

RATE = 16_000
TONES = (223.0, 311.0, 137.0)  # low, so that any way of resampling keeps them
RESAMPLING_ERROR = 0.03  # linear interpolation stays below this, for these tones
RINGING, RINGING_SAMPLES = 0.005, 200  # a resampling filter rings around a clip's abrupt ends
SAME = 1e-3  # for normalised values, whichever way the variance is summed


@dataclass(frozen=True)
class _Recording:
    """A tone in each channel. They swell, so that no second sounds like another."""

    rate: int
    seconds: float
    channels: int

    def at(self, time: torch.Tensor) -> torch.Tensor:
        """The exact values at these times, as (samples, channels)."""
        time = time.double()[:, None]
        tones = torch.cos(2 * torch.pi * torch.tensor(TONES[: self.channels]) * time)
        return ((0.2 + 0.2 * time) * tones * (time >= 0) * (time < self.seconds)).float()

    def matches(self, got: torch.Tensor, wanted: torch.Tensor) -> bool:
        sound = wanted.nonzero()[:, 0]
        place = torch.arange(RATE)
        ringing = torch.minimum((place - sound[0]).abs(), (place - sound[-1]).abs())
        limit = torch.where(wanted == 0, RINGING, RESAMPLING_ERROR)
        return bool(((got - wanted).abs() < limit)[ringing > RINGING_SAMPLES].all())

    def mistakes(self) -> dict[str, torch.Tensor]:
        time, ratio = torch.arange(RATE) / RATE, RATE / self.rate
        channels = self.at(time)
        mono = channels.mean(1)
        return {
            "It was never resampled.": self.at(time * ratio).mean(1),
            "It was resampled from 16,000 Hz to `rate`.": self.at(time * ratio**2).mean(1),
            "It was cut to 16,000 samples before it was resampled.": mono * (time < ratio),
            "It is the first channel alone.": channels[:, 0],
            "It is the sum of the channels, not their mean.": channels.sum(1),
            "It ends where the clip ends, and should start where the clip starts.": self.at(
                time + self.seconds - 1
            ).mean(1),
        }


def one_second(answer: Answer) -> str:
    kinds = [(44_100, 1.5, 2), (8000, 0.5, 1), (RATE, 1, 1), (22_050, 0.7, 3), (8000, 2.2, 2)]
    for rate, seconds, channels in [*kinds, (48_000, 1.2, 1), (RATE, 0.3, 2)]:
        clip = _Recording(rate, seconds, channels)
        frames = clip.at(torch.arange(round(seconds * rate), dtype=torch.float64) / rate)
        got = as_float32(call_unchanged(answer, frames, rate))
        what = f"For {seconds} s at {rate:,} Hz, with shape {tuple(frames.shape)}, your result"
        shapes = {
            (round(seconds * RATE),): "cut or pad it to one second",
            (RATE, channels): "it still has a channel axis",
            (channels, RATE): "it still has a channel axis",
        }
        wanted = clip.at(torch.arange(RATE) / RATE).mean(1)
        expect_tensor(got, wanted, what, shapes)
        if clip.matches(got, wanted):
            continue
        causes = [f" {text}" for text, made in clip.mistakes().items() if clip.matches(got, made)]
        raise Wrong(
            f"{what} differs by up to {(got - wanted).abs().max():.2f}. Yours {_sound(got)}, "
            f"and the clip's first second {_sound(wanted)}.{''.join(causes[:1])}"
        )
    too_high = torch.sin(2 * torch.pi * 12_000 * torch.arange(48_000) / 48_000)
    remains = as_float32(answer(too_high[:, None], 48_000)).std() / too_high.std()
    return "The pitch and the length are right at every rate." + aliasing_remark(remains)


def aliasing_remark(share: torch.Tensor) -> str:
    """`share` is what remains of a tone that is half again as high as the new rate can hold."""
    remark = (
        " One thing to know: your resampling has no filter, so a tone that is too high for the new"
        " rate turns into a lower tone (aliasing). torchaudio's `resample` has a filter."
    )
    return remark if share > 0.5 else ""


def _sound(clip: torch.Tensor) -> str:
    loud = (clip.abs() > RINGING).nonzero()[:, 0] / RATE
    if len(loud) == 0:
        return "is silent"
    return f"has sound from {loud[0]:.2f} to {loud[-1]:.2f} s with a peak of {clip.abs().max():.2f}"


def _clips(lengths: list[int]) -> list[torch.Tensor]:
    clips = [torch.randn(length) * (row + 1) / 10 + 0.2 for row, length in enumerate(lengths)]
    for clip in clips:
        clip[1] = clip[-1] = 0  # a silent sample is still a real one, even the last
    return clips


def _extracted(clips: list[torch.Tensor], *, normalised: bool) -> tuple[torch.Tensor, torch.Tensor]:
    extractor = Wav2Vec2FeatureExtractor(do_normalize=normalised, return_attention_mask=True)
    arrays = [clip.numpy().copy() for clip in clips]
    batch = extractor(arrays, sampling_rate=RATE, padding=True, return_tensors="pt")
    return batch["input_values"], batch["attention_mask"].long()


def pad(answer: Answer) -> str:
    for lengths in ([5, 9, 3], [4], [7, 3, 7, 6], [3, 4, 12, 5, 8]):
        clips = _clips(lengths)
        values, mask = _extracted(clips, normalised=False)
        given = [clip.clone() for clip in clips]
        got = answer(given)
        expect_type(got, tuple | list, "two results: values, mask")
        expect(len(got) == 2, f"You returned {len(got)} results, and should return values, mask.")
        got_values, got_mask = as_float32(got[0]), got[1]
        what = f"For clips of lengths {lengths},"
        swapped = torch.is_tensor(got_mask) and close(got_mask, values)
        expect(not swapped, "Your second result is the padded clips. Return values, mask.")
        sideways = {tuple(values.shape[::-1]): "each clip should be a row"}
        expect_tensor(got_values, values, f"{what} `values`", sideways)
        for row, clip in enumerate(clips):
            expect(
                close(got_values[row], values[row]),
                f"{what} clip {row} is {_rounded(clip)} and your row {row} is "
                f"{_rounded(got_values[row])}. It should be the clip unchanged, and then zeros.",
            )
        expect_type(got_mask, torch.Tensor, "a tensor", "`mask`")
        expect(
            not got_mask.is_floating_point(),
            f"`mask` is {got_mask.dtype}, but should hold integers or booleans.",
        )
        got_mask = got_mask.long()
        expect_tensor(got_mask, mask, f"{what} `mask`", sideways)
        expect(not close(got_mask, 1 - mask), "Your mask is inverted: 1 marks a real sample.")
        expect(
            not close(got_mask, values != 0),
            "Your mask hides real samples that happen to be zero. Build it from the lengths.",
        )
        expect(close(got_mask, mask), f"{what} your mask is {got_mask.tolist()}.")
        expect(
            len(given) == len(clips) and all(map(torch.equal, given, clips)),
            "Your result is right, but your function changed the list of clips that it was given.",
        )
    return "It matches the extractor's own padding."


def _rounded(clip: torch.Tensor) -> list[float]:
    return [round(value, 2) for value in clip.tolist()]


def _normalising_cause(got: torch.Tensor, clip: torch.Tensor, width: int) -> str:
    """`got` is what became of the real samples of `clip`, in a batch of this width."""
    mean, length = clip.mean(), len(clip)
    centred, off_centre = clip - mean, clip - clip.sum() / width
    squares, padding = centred.square().sum(), (width - length) * mean.square()
    variances = {
        "You divide the squares by one less than the count.": squares / (length - 1),
        "You divide the squares by the padded length.": squares / width,
        "The padding's squares are in your variance.": (squares + padding) / length,
    }
    for text, variance in variances.items():
        if close(got, centred / (variance + 1e-7).sqrt(), SAME):
            return f" {text}"
    if length < width and close(got / got.norm(), off_centre / off_centre.norm()):
        return " You divide the sum by the padded length, so the mean counts the padding."
    return ""


def _expect_normalised(answer: Answer, clips: list[torch.Tensor], mask_type: torch.dtype) -> None:
    values, mask = _extracted(clips, normalised=False)
    wanted, _ = _extracted(clips, normalised=True)
    got = as_float32(call_unchanged(answer, values, mask.to(mask_type)))
    expect_tensor(got, wanted)
    for row, clip in enumerate(clips):
        yours, right, width = got[row, : len(clip)], wanted[row, : len(clip)], mask.shape[1]
        if close(yours, right, SAME):
            continue
        raise Wrong(
            f"With a mask of {mask_type}, clip {row} has {len(clip)} real samples of {width}, with "
            f"a variance of {clip.var(correction=0):.1g}. In your result they have "
            f"{_statistics(yours)}, and differ by up to {(yours - right).abs().max():.2g} from "
            f"those of `slow_normalise`, which have {_statistics(right)}."
            + _normalising_cause(yours, clip, width)
        )
    expect(not got[mask == 0].any(), "The real samples are right, but the padding is not zero.")


def _statistics(clip: torch.Tensor) -> str:
    return f"a mean of {clip.mean():z.3f} and a variance of {clip.var(correction=0):.3f}"


def normalise(answer: Answer) -> str:
    for mask_type in (torch.long, torch.bool):
        for lengths in ([50, 200, 120], [12, 5], [30], [4, 3, 4, 4]):
            _expect_normalised(answer, _clips(lengths), mask_type)
    silence = answer(torch.zeros(1, 8), torch.ones(1, 8, dtype=torch.long))
    expect(
        silence.isfinite().all(),
        "A silent clip gives NaN or infinity. See how `slow_normalise` avoids dividing by zero.",
    )
    # So quiet that the 1e-7 matters, and where it is added.
    _expect_normalised(answer, [clip / 500 for clip in _clips([40, 25])], torch.long)
    values, mask = _extracted(_clips(list(range(200, 456))), normalised=False)
    expect_no_loop(lambda rows: answer(values[:rows], mask[:rows]), "Sum along `dim=1` instead.")
    Elsewhere(answer, values, mask).expect_to_work()
    return speed_remark(
        lambda: [
            torch.layer_norm(row[:n], [int(n)]) for row, n in zip(values, mask.sum(1), strict=True)
        ],
        lambda: answer(values, mask),
    )


def _spans(got: Iterable[object], clip: torch.Tensor, given: str) -> list[range]:
    """Where in the clip each piece lies. No two of the clip's samples are equal."""
    spans = []
    for number, piece in enumerate(torch.as_tensor(piece).float() for piece in got):
        expect(
            piece.ndim == 1 and len(piece) > 0,
            f"{given} piece {number} has the shape {tuple(piece.shape)}.",
        )
        start = int((clip - piece[0]).abs().argmin())
        expect(
            torch.equal(piece, clip[start : start + len(piece)]),
            f"{given} piece {number}, of {len(piece)} samples, is not a slice of the clip.",
        )
        spans.append(range(start, start + len(piece)))
    return spans


def pieces(answer: Answer) -> str:
    cases = [(23, 8, 2), (10, 6, 2), (20, 5, 0), (3, 8, 2), (2, 8, 3), (40, 9, 4), (8, 8, 3)]
    for total, size, overlap in [*cases, (9, 8, 3), (12, 4, 3), (21, 5, 0), (1000, 300, 50)]:
        clip = (torch.randperm(total) + 1) / total
        got = call_unchanged(answer, clip, size, overlap)
        expect_type(got, Iterable, "a list of pieces")
        given = f"For {total} samples, size={size} and overlap={overlap},"
        spans = _spans(got, clip, given)
        lost = sorted(set(range(total)).difference(*spans))
        expect(not lost, f"{given} {len(lost)} samples are in no piece, such as {lost[:3]}.")
        starts = [span.start for span in spans]
        expect(starts == sorted(starts), f"{given} your pieces start at {starts}, out of order.")
        longest = max(map(len, spans))
        expect(longest <= size, f"{given} a piece has {longest} samples.")
        for before, after in pairwise(spans):
            expect(before.stop < total, f"{given} a piece follows one that reached the end.")
            expect(
                len(before) == size, f"{given} a piece before the last has {len(before)} samples."
            )
            shared = before.stop - after.start
            expect(shared == overlap, f"{given} two consecutive pieces share {shared} samples.")
    return "Every sample is in a piece."


CHECKS = {
    "03-one-second": one_second,
    "03-pad": pad,
    "03-normalise": normalise,
    "03-pieces": pieces,
}
