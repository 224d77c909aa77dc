"""Checks for lesson 03."""

from itertools import pairwise

import torch
from transformers import Wav2Vec2FeatureExtractor

from feedlab.exercises.judging import (
    Answer,
    call_unchanged,
    close,
    expect,
    expect_no_loop,
    expect_tensor,
    expect_type,
    speed_remark,
)

RATE = 16_000


def _tone(hertz: int, seconds: float, rate: int) -> torch.Tensor:
    time = torch.arange(round(seconds * rate), dtype=torch.float64) / rate
    return torch.sin(2 * torch.pi * hertz * time).float()


def one_second(answer: Answer) -> str:
    # Each channel holds its own tone, so the result's spectrum tells what was done to the clip.
    for rate, seconds, tones in [(44_100, 1.5, [440, 1000]), (8000, 0.5, [440]), (RATE, 1, [440])]:
        frames = torch.stack([_tone(hertz, seconds, rate) for hertz in tones], dim=1)
        got = call_unchanged(answer, frames, rate)
        what = f"For {seconds} s at {rate:,} Hz, with shape {tuple(frames.shape)}, your result"
        unpadded = {(round(seconds * RATE),): "cut or pad it to one second"}
        unmixed = {(RATE, len(tones)): "mix the channels into one"}
        expect_tensor(got, torch.zeros(RATE), what, {**unpadded, **unmixed})
        spectrum = torch.fft.rfft(got).abs()
        heard, sound = int(spectrum.argmax()), round(min(seconds, 1) * RATE)
        expect(spectrum.max() > 50, f"{what} is silent. Average over channels, not over time.")
        expect(
            min(abs(heard - hertz) for hertz in tones) < 5,
            f"{what} turns a tone of 440 Hz into {heard} Hz. Resample from `rate` to 16,000 Hz.",
        )
        expect(
            got[sound - 400 : sound - 100].abs().max() > 0.1 and not got[sound + 50 :].any(),
            f"{what} does not have sound for its first {sound / RATE:g} s and zeros after that. "
            "Resample before you cut, and pad at the end.",
        )
        expect(spectrum[tones].min() > 100, f"{what} has lost a channel. Average them all.")
        wanted = sum(_tone(hertz, 1, RATE) for hertz in tones) / torch.tensor(len(tones))
        expect(
            close(got[100 : sound - 100], wanted[100 : sound - 100], 0.02),
            f"{what} has the right pitch but other values. Average the channels, use `resample`, "
            "and do not normalise.",
        )
    return "The pitch and the length are right at every rate."


def _clips(lengths: list[int]) -> list[torch.Tensor]:
    clips = [torch.randn(length) * (row + 1) / 10 + 0.2 for row, length in enumerate(lengths)]
    for clip in clips:
        clip[1] = 0  # a silent sample is still a real one
    return clips


def _extracted(clips: list[torch.Tensor], *, normalised: bool) -> tuple[torch.Tensor, torch.Tensor]:
    extractor = Wav2Vec2FeatureExtractor(do_normalize=normalised, return_attention_mask=True)
    arrays = [clip.numpy() for clip in clips]
    batch = extractor(arrays, sampling_rate=RATE, padding=True, return_tensors="pt")
    return batch["input_values"], batch["attention_mask"].long()


def pad(answer: Answer) -> str:
    for lengths in ([5, 9, 3], [4], [7, 2, 7, 6]):
        clips = _clips(lengths)
        values, mask = _extracted(clips, normalised=False)
        got = answer(clips)
        expect(isinstance(got, tuple | list) and len(got) == 2, "Return two things: values, mask.")
        sideways = {tuple(values.shape[::-1]): "each clip should be a row"}
        expect_tensor(got[0], values, f"For clips of lengths {lengths}, `values`", sideways)
        expect(close(got[0], values), "Each row should hold its clip unchanged, and then zeros.")
        expect_type(got[1], torch.Tensor, "a tensor", "`mask`")
        expect(
            not got[1].is_floating_point(), f"`mask` is {got[1].dtype}, but should not hold floats."
        )
        got_mask = got[1].long()
        expect_tensor(got_mask, mask, "`mask`")
        expect(not close(got_mask, 1 - mask), "Your mask is inverted: 1 marks a real sample.")
        expect(
            not close(got_mask, values != 0),
            "Your mask hides real samples that happen to be zero. Build it from the lengths.",
        )
        expect(close(got_mask, mask), f"For lengths {lengths}, your mask is {got_mask.tolist()}.")
    return "It matches the extractor's own padding."


def normalise(answer: Answer) -> str:
    for lengths in ([50, 200, 120], [12, 5]):
        clips = _clips(lengths)
        values, mask = _extracted(clips, normalised=False)
        wanted, _ = _extracted(clips, normalised=True)
        got = call_unchanged(answer, values, mask)
        expect_tensor(got, wanted)
        for row, length in enumerate(lengths):
            real, clip = got[row, :length], f"Clip {row} ({length} real samples of {max(lengths)})"
            expect(
                real.mean().abs() < 1e-3,
                f"{clip} has a mean of {real.mean():.2f}, not 0. Take each clip's own mean, "
                "and do not count the padding.",
            )
            expect(
                (real.var(correction=0) - 1).abs() < 1e-3,
                f"{clip} has a variance of {real.var(correction=0):.3f}, not 1. Sum the squares of "
                "its real samples alone, and divide by their number.",
            )
        expect(not got[mask == 0].any(), "The real samples are right, but the padding is not zero.")
        expect(close(got, wanted, 1e-3), "The statistics are right, but the samples have moved.")
    silence = answer(torch.zeros(1, 8), torch.ones(1, 8, dtype=torch.long))
    expect(silence.isfinite().all(), "A silent clip gives NaN. That is what the 1e-7 is for.")
    values, mask = _extracted(_clips(list(range(200, 456))), normalised=False)
    expect_no_loop(lambda rows: answer(values[:rows], mask[:rows]), "Sum along `dim=1` instead.")
    return speed_remark(
        lambda: [
            torch.layer_norm(row[:n], [int(n)]) for row, n in zip(values, mask.sum(1), strict=True)
        ],
        lambda: answer(values, mask),
    )


def pieces(answer: Answer) -> str:
    for total, size, overlap in [
        (23, 8, 2),
        (10, 6, 2),
        (20, 5, 0),
        (3, 8, 2),
        (2, 8, 3),
        (40, 9, 4),
    ]:
        got = answer(torch.arange(total), size, overlap)
        expect_type(got, list | tuple, "a list of pieces")
        cuts = [torch.as_tensor(piece).tolist() for piece in got]
        given = f"For {total} samples, size={size} and overlap={overlap},"
        lost = sorted(set(range(total)).difference(*cuts))
        expect(not lost, f"{given} the samples {lost} are in no piece.")
        for before, after in pairwise(cuts):
            expect(total - 1 not in before, f"{given} a piece follows one that reached the end.")
            expect(
                len(before) == size, f"{given} a piece before the last has {len(before)} samples."
            )
            shared = len(set(before) & set(after))
            expect(shared == overlap, f"{given} two neighbours share {shared} samples.")
        for cut in cuts:
            expect(
                0 < len(cut) <= size and cut == list(range(cut[0], cut[0] + len(cut))),
                f"{given} you made the piece {cut}. Each is a slice of at most `size` samples.",
            )
    return "Every sample is in a piece."


CHECKS = {
    "03-one-second": one_second,
    "03-pad": pad,
    "03-normalise": normalise,
    "03-pieces": pieces,
}
