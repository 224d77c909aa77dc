"""Checks for lesson 10. Each judges the cure by its results, and only then asks `diagnose`."""

import io
import random
import traceback
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import redirect_stderr
from dataclasses import dataclass
from itertools import combinations, islice
from pathlib import Path
from typing import Any

import dill
import numpy as np
import soundfile
import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from feedlab.base.scratch import scratch_folder
from feedlab.exercises import crashes
from feedlab.exercises.judging import (
    Answer,
    Wrong,
    call_unchanged,
    close,
    expect,
    expect_type,
    if_so,
    side_by_side,
)
from feedlab.exercises.limits import Stopped, within_limits

BATCH = 8
SHAPES = [(16, 1, 28, 28), (5, 1, 20, 36), (1, 1, 28, 28)]  # the lesson's first


def _second_opinion(loader: Iterable[Any], cause: str, code: str) -> str:
    from feedlab.diagnosis import diagnose  # not at the top: spawned workers import this file

    faults = [f"`{fault.code}`" for fault in diagnose(loader, seconds=4).faults]
    verdict = f"still reports {', '.join(faults)}" if faults else "finds no fault"
    return f"{cause} `diagnose` calls that `{code}`, and {verdict} in your version."


def _images(shape: Sequence[int]) -> torch.Tensor:
    """Of differing contrast, and never quite black or white."""
    contrast = torch.empty(shape[0], 1, 1, 1).uniform_(0.2, 1)
    return (10 + contrast * torch.randint(240, shape)).byte()


def _fed(answer: Answer, images: Any) -> DataLoader:
    return DataLoader(images, BATCH, collate_fn=lambda some: {"image": answer(torch.stack(some))})


def _floats(got: Any, shape: Sequence[int]) -> torch.Tensor:
    """The result as float32, if it is a tensor of this shape that holds finite floats."""
    expect_type(got, torch.Tensor, "a tensor")
    expect(got.shape == shape, f"Your result is {tuple(got.shape)}, but should be {tuple(shape)}.")
    precise = got.dtype in (torch.float32, torch.float64)
    expect(precise, f"Your result has dtype {got.dtype}, but should have torch.float32.")
    broken = int((~got.isfinite()).flatten(1).any(1).sum())
    expect(not broken, f"{broken} of your {len(got)} samples hold values that are not finite.")
    return got.detach().cpu().float()


def _precision(got: torch.Tensor) -> str:
    wide = got.dtype == torch.float64
    return if_so(wide, " Your result is float64, so call `.float()` before a model gets it.")


def _span(values: torch.Tensor) -> str:
    return f"from {values.min():.4g} to {values.max():.4g}"


# Wrong values


def flat_loss(answer: Answer) -> str:
    from transformers import ViTImageProcessor

    for shape, (mean, std) in zip(SHAPES, [(0.5, 0.5), (0.3, 0.2), (0.1, 0.4)], strict=True):
        processor = ViTImageProcessor(do_resize=False, image_mean=[mean], image_std=[std])
        images = _images(shape)
        result = answer(images.clone(), processor)
        got, wanted = _floats(result, shape), (images / 255 - mean) / std
        causes = {
            " The pixels are still divided by 255 twice.": (images / 255**2 - mean) / std,
            " Now nothing rescales them at all.": (images - mean) / std,
            " They are rescaled, but not normalised.": images / 255,
            " They are normalised with a mean and a standard deviation of 0.5.": images / 127.5 - 1,
        }
        expect(
            close(got, wanted),
            f"With a processor whose mean is {mean} and standard deviation {std}, your values are "
            f"off by up to {(got - wanted).abs().max():.3g}. They run {_span(got)}, and should run "
            f"{_span(wanted)}." + "".join(c for c, like in causes.items() if close(got, like)),
        )
    expect(
        processor.do_rescale,
        "The values are right, but you have switched off `do_rescale` in the processor that you "
        "were given. That affects all other code that uses it. Pass the setting in the call.",
    )
    cure = _fed(lambda batch: answer(batch, processor), _images(SHAPES[0]))
    opinion = _second_opinion(cure, "The pixels were divided by 255 twice.", "rescaled-twice")
    return opinion + _precision(result)


def cached(answer: Answer) -> str:
    all_but_black = torch.randint(2, SHAPES[0]).byte()
    every_level = torch.arange(784).remainder(256).reshape(1, 1, 28, 28).byte()
    for images in (*map(_images, SHAPES), every_level, all_but_black):
        for batch in (images.long(), images):
            result = answer(batch.clone())
            got, wanted = _floats(result, images.shape), images / 255
            worst = (got - wanted).abs().argmax()
            level, became = int(batch.flatten()[worst]), float(got.flatten()[worst])
            cause = ""
            if close(got * 2.0**63, images, 0.01):
                cause = " That is still a division by the largest `int64`."
            elif close(got, images / images.max()) and images.max() > 1:
                cause = " Only 255 should become 1, whatever the batch's own largest value is."
            expect(
                close(got, wanted),
                f"In a batch of {batch.dtype}, the value {level} became {became:.4g}, "
                f"and should be {level / 255:.4g}.{cause}",
            )
    cause = "Scaling by the largest `int64` made every image black."
    cure = _fed(answer, _images(SHAPES[0]).long())
    return _second_opinion(cure, cause, "collapsed") + _precision(result)


# Room for a small number in the divisor, such as 0.01, which a faint image feels the most.
STANDARDISING_ERROR = 0.01  # in deviations: room for a small epsilon, or for `correction=0`
ALL_BUT_ZERO = 0.02  # what rounding can leave of a flat image, over a divisor of 1e-6


def stops(answer: Answer) -> str:
    for shape, shades in [
        (SHAPES[0], {3: 0}),
        (SHAPES[0], {0: 255, 7: 0, 15: 37}),
        ((6, 3, 20, 36), {4: 128}),
        (SHAPES[1], {}),
        (SHAPES[2], {0: 0}),
    ]:
        images = _images(shape)
        images[1:2] = torch.randint(100, 102, images[1:2].shape)  # faint, but not flat
        for place, shade in shades.items():
            images[place] = shade
        result = answer(images.clone())
        got = _floats(result, shape)
        for place, (image, yours) in enumerate(zip(images.float(), got, strict=True)):
            if place in shades:
                expect(
                    yours.abs().max() < ALL_BUT_ZERO,
                    f"An image in which every value is {shades[place]} came out {_span(yours)}. "
                    "It should become all zeros.",
                )
                continue
            wanted = (image - image.mean()) / image.std()
            error = (yours - wanted).abs().max()
            expect(
                error < STANDARDISING_ERROR,
                f"An image with values {_span(image)} came out with a mean of {yours.mean():z.2f} "
                f"and a standard deviation of {yours.std():.2f}. It differs by up to {error:.2g} "
                "from what the patient gives for it.",
            )
    images = _images(SHAPES[0])
    images[3] = 0
    opinion = _second_opinion(_fed(answer, images), "One blank image led to 0 / 0.", "not-finite")
    if "blank-samples" in opinion:
        opinion += " That is expected: the blank image is in the data, which you left alone."
    return opinion + _precision(result)


LOUDNESS = 0.5
TONE_ERROR = 0.02  # of a pitch or a duration: a few steps of the shortest clip's spectrum
LOUDNESS_ERROR = 0.1  # a plain interpolation takes a little off a tone


@dataclass(frozen=True)
class _Tone:
    rate: int
    pitch: int
    seconds: float
    suffix: str

    def write(self, folder: Path, number: int) -> Path:
        times = np.arange(round(self.rate * self.seconds)) / self.rate
        path = folder / f"clip {number}.{self.suffix}"
        soundfile.write(path, LOUDNESS * np.sin(2 * np.pi * self.pitch * times), self.rate)
        return path


def speech(answer: Answer) -> str:
    from transformers import Wav2Vec2FeatureExtractor

    from feedlab.exercises.lesson03 import aliasing_remark

    alike = [_Tone(8000, 440, 1, "flac"), _Tone(8000, 300, 0.6, "flac")]
    mixed = [
        _Tone(22050, 520, 0.8, "wav"),
        _Tone(8000, 350, 2.4, "flac"),
        _Tone(16000, 610, 0.5, "wav"),
        _Tone(44100, 270, 1.3, "flac"),
    ]
    usual = Wav2Vec2FeatureExtractor()
    other = Wav2Vec2FeatureExtractor(sampling_rate=24000, do_normalize=False)
    with scratch_folder("check") as folder:
        # Names that sort in another order than that of the batch.
        paths = {tone: tone.write(folder, 9 - n) for n, tone in enumerate(alike + mixed)}
        for tones, extractor in [
            (alike, usual),
            (mixed, usual),
            (mixed[:1], usual),
            (mixed, other),
        ]:
            rate, normalised = extractor.sampling_rate, extractor.do_normalize
            result = answer([paths[tone] for tone in tones], extractor)
            expect_type(result, torch.Tensor, "a tensor")
            expect(
                result.ndim == 2 and len(result) == len(tones) and result.numel(),
                f"For {len(tones)} file(s) your result is {tuple(result.shape)}. "
                "Return one row of samples for each file.",
            )
            for tone, row in zip(tones, _floats(result, result.shape), strict=True):
                _expect_tone(row, tone, rate, normalised=normalised)
        files: Any = list(paths.values())
        cure = DataLoader(files, 2, collate_fn=lambda some: answer(some, usual))
        cause = "Clips at 8 kHz were treated as 16 kHz, without resampling."
        opinion = _second_opinion(cure, cause, "sampling-rate") + _precision(result)
        remains = answer([_Tone(48000, 18000, 0.5, "wav").write(folder, 0)], other).std()
        return opinion + aliasing_remark(remains / (LOUDNESS / 2**0.5))


def _expect_tone(row: torch.Tensor, tone: _Tone, rate: int, *, normalised: bool) -> None:
    given = f"I gave you a file at {tone.rate:,} Hz and an extractor for {rate:,} Hz."
    expect(row.std() > 0, f"{given} Its row is silent.")
    pitch = int(torch.fft.rfft(row - row.mean()).abs().argmax()) * rate / len(row)
    unchanged = abs(pitch * tone.rate / rate / tone.pitch - 1) < TONE_ERROR
    expect(
        abs(pitch / tone.pitch - 1) < TONE_ERROR,
        f"{given} Its tone of {tone.pitch} Hz reaches the model as {pitch:.0f} Hz."
        + if_so(unchanged, " That is the pitch of its samples when they are not resampled."),
    )
    sounding = (row.abs() > row.abs().max() / 2).nonzero()
    clip = row[: int(sounding[-1]) + 1]  # without the padding
    expect(
        abs(len(clip) / rate / tone.seconds - 1) < TONE_ERROR,
        f"{given} It lasts {tone.seconds:g} s, but ends after {len(clip) / rate:.2f} s in its row.",
    )
    # The extractor normalises a row with its padding or without, depending on how it is called.
    wanted = 1 if normalised else LOUDNESS / 2**0.5
    expect(
        any(abs(part.std() / wanted - 1) < LOUDNESS_ERROR for part in (clip, row)),
        f"The pitch is right, but a clip has a standard deviation of {clip.std():.2f}. From this "
        f"extractor, with `do_normalize={normalised}`, it would have {wanted:.2f}.",
    )


# Wrong randomness

# Fair draws miss each of the bounds below less than once in a billion checks.
BARS, CALLS = 32, 12
WIDEST_LEAN, NARROWEST_REACH = 43, 33  # degrees: 40, and the error of measuring a bar of pixels
SAME_ANGLE = 0.01  # degrees
FEWEST_ANGLES = 18  # of 32, on average: whole degrees give about 25, and pairs that share one 16
LEAST_VARIATION = 12  # degrees from batch to batch, at one place in it: fair draws give 23
CALLS_FOR_THE_SHAPE, OFF_UNIFORM = 150, 0.06  # the second is of the share below any one angle
INK_ERROR = 0.15  # turning a bar gains or loses a few pixels


def lean(answer: Answer) -> str:
    bars = _bars(BARS, 28, 28)
    angles = torch.stack([_leans(answer, bars) for _ in range(CALLS)])
    given = f"I gave you {CALLS} batches of {BARS} upright bars."
    reach = f"{given} They are rotated by {angles.min():z.0f}° to {angles.max():z.0f}°"
    expect(angles.abs().max() > 1, f"{given} They all came back upright.")
    ordered = angles.sort().values
    different = 1 + (ordered.diff() > SAME_ANGLE).sum(1).float().mean()
    expect(angles.std(1).max() > 1, f"{given} Within each batch, they all have the same angle.")
    expect(
        all((one - other).abs().max() > SAME_ANGLE for one, other in combinations(ordered, 2)),
        f"{given} Two batches got the same set of angles. Choose new angles in each call.",
    )
    expect(
        min(-angles.min(), angles.max()) > NARROWEST_REACH and angles.abs().max() < WIDEST_LEAN,
        f"{reach}, not by -40° to 40°.",
    )
    expect(
        different >= FEWEST_ANGLES,
        f"{given} A batch has only about {different:.0f} different angles. "
        "Give each image its own angle.",
    )
    expect(
        angles.std(0).mean() > LEAST_VARIATION,
        f"{given} The bar at a given place in the batch gets a similar angle each time.",
    )
    many = torch.cat([_leans(answer, bars) for _ in range(CALLS_FOR_THE_SHAPE)])
    limits = torch.arange(-35, 40, 5)
    shares, fair = (many < limits[:, None]).float().mean(1), (limits + 40) / 80
    worst = int((shares - fair).abs().argmax())
    expect(
        abs(shares[worst] - fair[worst]) < OFF_UNIFORM,
        f"Of {len(many):,} upright bars, {shares[worst]:.0%} got an angle below {limits[worst]}°. "
        f"If the angles were uniformly distributed, {fair[worst]:.0%} would.",
    )
    for shape in [(5, 36, 48), (1, 28, 28)]:
        _leans(answer, _bars(*shape))
    cause = "A whole batch shared one angle."
    opinion = _second_opinion(_fed(answer, bars[:BATCH]), cause, "shared-augmentation")
    return opinion + _precision(answer(bars))


def _bars(count: int, height: int, width: int) -> torch.Tensor:
    """Upright, and in shades that tell an image from its neighbours."""
    bars = torch.zeros(count, 1, height, width, dtype=torch.uint8)
    shades = torch.tensor([240, 60, 160, 100, 35]).repeat(count)[:count]
    bars[:, :, 2:-2, width // 2 - 2 : width // 2 + 2] = shades.reshape(-1, 1, 1, 1)
    return bars


def _leans(answer: Answer, bars: torch.Tensor) -> torch.Tensor:
    """The angle of each bar that comes back, in degrees, from its second moments."""
    got = _floats(answer(bars.clone()), bars.shape)
    ink = got.sum((1, 2, 3)) / (bars / 255).sum((1, 2, 3))
    worst = int((ink - 1).abs().argmax())
    expect(
        abs(ink[worst] - 1) < INK_ERROR,
        f"Image {worst} of a batch was a bar of {bars[worst].max()} on black. It came back with "
        f"{ink[worst]:.3g} times the total brightness that it should have. "
        "Each image should keep its place in the batch, and be scaled to 0..1.",
    )
    from_centre = [torch.arange(side) - (side - 1) / 2 for side in bars.shape[2:]]
    down, across = torch.meshgrid(*from_centre, indexing="ij")
    skew, height = ((got * m).sum((1, 2, 3)) for m in (2 * down * across, down**2 - across**2))
    return torch.atan2(skew, height).rad2deg() / 2


NOISE, NOISE_ERROR = 0.1, 0.01  # the mean and deviation of 4,000 values stray by 0.002
ALIKE = 0.4  # a correlation: that of 700 unrelated values strays by 0.04


def noise(answer: Answer) -> str:
    images: Any = torch.rand(4 * BATCH, 1, 28, 28)
    images[::4] = 0  # blank, as in the lesson
    cure = _InWorkers(answer)
    loader = DataLoader(images, BATCH, collate_fn=cure, num_workers=2)
    here = []
    for batch in (images[:BATCH], images[:BATCH], torch.rand(SHAPES[1]) * 2 - 1):
        samples = list(batch.clone())
        result = cure.returned(cure(samples))
        changed = "Your function changed its input, which is the dataset itself."
        expect(len(samples) == len(batch) and torch.stack(samples).equal(batch), changed)
        here.append(_noise_in(result, batch))
    _expect_unlike(here[0], here[1], "With no workers, two batches")
    epochs = []
    for _ in range(2):
        pairs = zip(list(loader), images.split(BATCH), strict=True)
        epochs.append([_noise_in(cure.returned(got), batch) for got, batch in pairs])
    one, other = (torch.cat(epochs[0][worker::2]) for worker in (0, 1))  # workers take turns
    _expect_unlike(epochs[0][0], epochs[0][2], "Two batches from the same worker")
    _expect_unlike(one, other, "Two workers")
    _expect_unlike(torch.cat(epochs[0]), torch.cat(epochs[1]), "The workers differ, but two epochs")
    cause = "Each worker, in each epoch, began with a copy of the same random number generator."
    return _second_opinion(loader, cause, "repeated-across-workers") + _precision(result)


def _noise_in(got: Any, images: torch.Tensor) -> torch.Tensor:
    added = _floats(got, images.shape) - images
    expect(
        abs(added.mean()) < NOISE_ERROR and abs(added.std() - NOISE) < NOISE_ERROR,
        f"What you add to the images has a mean of {added.mean():z.2f} and a standard deviation "
        f"of {added.std():.2f}, not 0 and {NOISE}.",
    )
    for axis in (2, 3):  # unrelated neighbours differ by 1.4 times the deviation
        shared = "Neighbouring pixels get the same noise. Each should get its own."
        expect(added.diff(dim=axis).std() > NOISE, shared)
    _expect_unlike(added[:1], added[1:], "Images of one batch")
    return added


def _expect_unlike(first: torch.Tensor, second: torch.Tensor, who: str) -> None:
    correlations = torch.corrcoef(torch.cat([first, second]).flatten(1))[: len(first), len(first) :]
    alike = correlations.nan_to_num().abs().max()
    expect(alike < ALIKE, f"{who} get {'the same' if alike > 0.99 else 'similar'} noise.")


# Wrong coverage

ROWS = [range(64), range(100, 283, 3), [n * 7 % 40 for n in range(50)], (7, 5), []]
MANY = 50  # rows: with fewer, one worker's share may rightly be empty


def stream(answer: Answer) -> str:
    expect_type(answer(range(3)), Iterator, "a generator, as `__iter__` must return one")
    _expect_shares([_share_of(answer, rows) for rows in ROWS], "With no workers")
    cure = _InWorkers(answer, _share_of)
    for workers in (1, 3):
        got = list(DataLoader(_Shares(cure), None, num_workers=workers, collate_fn=_as_it_is))
        _expect_shares([cure.returned(share) for share in got], f"With {workers} worker(s)")
    loader = DataLoader(_Stream(cure), BATCH, num_workers=2)
    return _second_opinion(loader, "Every worker read the whole stream.", "samples-per-worker")


def _share_of(answer: Answer, rows: Sequence[Any]) -> list[Any]:
    """What it yields, as plain values. One more than there are rows shows that some repeat."""
    share = islice(answer(rows[:]), len(rows) + 1)
    plain = [row.item() if getattr(row, "ndim", None) == 0 else row for row in share]
    return [row if isinstance(row, int) else f"{row!r:.60}" for row in plain]


def _expect_shares(got: list[list[Any]], setting: str) -> None:
    """`got` has each worker's share of the first of ROWS, then of the second, and so on."""
    workers = len(got) // len(ROWS)
    for number, rows in enumerate(ROWS):
        shares = got[number * workers : (number + 1) * workers]
        _expect_all([row for share in shares for row in share], rows, setting)
        sizes = [len(share) for share in shares]
        expect(
            len(rows) < MANY or min(sizes) >= len(rows) / workers / 2,
            f"{setting}, each row comes once, but the workers' shares are {sizes}.",
        )


def ranks(answer: Answer) -> str:
    even = [(range(64), 2), (range(1000, 1288, 3), 3), (list(range(700, 660, -1)), 1)]
    uneven = [(range(500, 570), 4), (range(61), 2)]
    for dataset, world in even + uneven:
        setting, shares = f"On {world} rank(s)", []
        for rank in range(world):
            loader = answer(dataset[:], rank, world)
            expect_type(loader, DataLoader, "a DataLoader")
            shares.append(_epoch(loader, len(dataset)))
        fill = 0 if (dataset, world) in even else BATCH * world - 1
        ids = [[sample for batch in share for sample in batch] for share in shares]
        _expect_all([sample for share in ids for sample in share], dataset, setting, spare=fill)
        steps = [len(share) for share in shares]
        expect(max(steps) - min(steps) <= bool(fill), f"{setting}, the ranks take {steps} steps.")
        for share in shares:
            sizes = [len(batch) for batch in share]
            expect(
                set(sizes[:-1]) <= {BATCH} and (sizes[-1] <= BATCH if fill else sizes[-1] == BATCH),
                f"{setting}, a rank's batches hold {sizes[:6]} samples. Keep the batch size at 8.",
            )
        for share in ids if not fill else []:  # filling goes back to the start
            expect(
                share == sorted(share, key=dataset.index),
                f"{setting}, a rank gets its samples out of order: {share[:BATCH]}, and so on. "
                "Do not shuffle.",
            )
    cure = answer(range(64), 0, 2)
    return _second_opinion(
        cure, "The sampler and `prepare` each sharded the data.", "sharded-twice"
    )


def _epoch(loader: Iterable[Any], samples: int) -> list[list[Any]]:
    batches = list(islice(loader, samples + 1))
    for batch in batches:
        expect_type(batch, torch.Tensor | np.ndarray | list | tuple, "a tensor", "A batch")
    return [[torch.as_tensor(sample).item() for sample in batch] for batch in batches]


def _expect_all(got: list[Any], samples: Sequence[Any], setting: str, spare: int = 0) -> None:
    """Every sample is there, and nothing else, with at most `spare` repeats."""
    seen, wanted, count = Counter(got), Counter(samples), len(samples)
    strays = [sample for sample in seen if sample not in wanted]
    if strays:
        raise Wrong(
            f"{setting}, I get `{strays[0]}`, which is not among the {count} samples that I gave."
        )
    missing, extra = (wanted - seen).total(), seen - wanted
    expect(not missing, f"{setting}, {missing} of {count} samples are never seen.")
    expect(extra.total() <= spare, f"{setting}, {len(extra)} of {count} samples come too often.")


# Bugs that no earlier lesson shows

LAYOUTS = [(6, 64, 96, 3), (4, 20, 20, 3), (1, 30, 14, 3), (3, 3, 3, 3)]  # the lesson's first


def axes(answer: Answer) -> str:
    from torchvision.transforms.v2.functional import to_image

    for count, height, width, channels in LAYOUTS:
        stack = _images((count, height, width, channels))
        result = answer(list(stack.numpy().copy()))
        wanted = torch.stack([to_image(image) for image in stack.numpy()]) / 255
        got = _floats(result, wanted.shape)
        causes = {
            " The values are still in their old order, as after `reshape`.": (
                stack.reshape(wanted.shape) / 255
            ),
            " The rows and the columns are swapped.": wanted.mT,
            " The red and blue channels are swapped.": wanted.flip(1),
            " They are in the right places, but not divided by 255.": wanted * 255,
        }
        if not close(got, wanted):
            errors = (got - wanted).abs()
            worst = int(errors.flatten(1).amax(1).argmax())
            raise Wrong(
                f"For {count} image(s) of shape {(height, width, channels)}, your values are off "
                f"by up to {errors.max():.3g}. They run {_span(got)}, and should run "
                f"{_span(wanted)}." + "".join(c for c, like in causes.items() if close(got, like)),
                side_by_side(got[worst], wanted[worst]),
            )
    arrays: Any = [image.numpy() for image in _gradients(BATCH).movedim(1, -1).contiguous()]
    cure = DataLoader(arrays, BATCH, collate_fn=answer)
    cause = "`reshape` mixed the channels with the rows and columns."
    return _second_opinion(cure, cause, "scrambled-axes") + _precision(result)


def _gradients(count: int) -> torch.Tensor:
    """Smooth RGB images, which `diagnose` can tell from scrambled ones."""
    ramp = torch.linspace(0, 0.5, 24)[:, None] + torch.linspace(0, 0.5, 32)
    return (ramp * torch.empty(count, 3, 1, 1).uniform_(120, 255)).byte()


STATISTICS = [
    ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225], (3, 64, 96)),  # the lesson's
    ([0.2, 0.5, 0.35], [0.5, 0.15, 0.3], (3, 31, 20)),
]
JITTERS = 200  # calls for each: uniform factors miss the bounds below less than once in a billion
DIMMEST, BRIGHTEST = (0.69, 0.79), (1.21, 1.31)
MIDDLE_HALF = 0.25, 0.75  # the share of the factors from 0.85 to 1.15: uniform ones give half
LEVEL_ERROR = 2 / 255  # jitter on uint8 rounds down to a whole level


def jitter(answer: Answer) -> str:
    for mean, std, shape in STATISTICS:
        image = torch.randint(256, shape).byte()
        results = [call_unchanged(answer, image, list(mean), list(std)) for _ in range(JITTERS)]
        factors = torch.tensor([_brightness(got, image, mean, std) for got in results])
        given = f"I gave you the same image {JITTERS} times."
        expect(
            factors.std() > 0.001,
            f"{given} Its brightness was multiplied by {factors[0]:.2f} every time. "
            "Choose a new random factor in each call.",
        )
        low, high = factors.aminmax()
        expect(
            DIMMEST[0] < low < DIMMEST[1] and BRIGHTEST[0] < high < BRIGHTEST[1],
            f"{given} The factors run from {low:.2f} to {high:.2f}, not from 0.7 to 1.3.",
        )
        share = ((factors - 1).abs() < 0.15).float().mean()
        expect(
            MIDDLE_HALF[0] < share < MIDDLE_HALF[1],
            f"{given} {share:.0%} of the factors are between 0.85 and 1.15. "
            "If they were uniformly distributed, about half would be.",
        )
    mean, std, _ = STATISTICS[0]
    cure = _fed(lambda some: torch.stack([answer(i, mean, std) for i in some]), _gradients(BATCH))
    cause = "`ColorJitter` came after `Normalize`, and clipped the values to the range from 0 to 1."
    return _second_opinion(cure, cause, "clipped") + _precision(results[0])


def _brightness(result: Any, image: torch.Tensor, mean: list[float], std: list[float]) -> float:
    """The factor by which `image` was multiplied, before it was clipped and normalised."""
    expect_type(result, torch.Tensor, "a tensor")
    shape, wanted = tuple(result.shape), tuple(image.shape)
    expect(shape == wanted, f"Your result is {shape}, but should be {wanted}.")
    got, floats = _floats(result[None], (1, *shape))[0], image / 255
    shift, scale = (torch.tensor(values).reshape(3, 1, 1) for values in (mean, std))

    def fit(values: torch.Tensor, base: torch.Tensor) -> float:
        unclipped = (base > 0.3) & (base < 0.55)
        return float((values[unclipped] / base[unclipped]).median())

    def is_multiple(values: torch.Tensor, base: torch.Tensor, most: float = 1) -> bool:
        factor = fit(values, base)
        return factor > 0 and close(values, (base * factor).clamp(0, most), LEVEL_ERROR)

    restored, normalised = got * scale + shift, (floats - shift) / scale
    if is_multiple(restored, floats):
        return fit(restored, floats)
    causes = {
        " Normalised values are still clipped to the range from 0 to 1.": is_multiple(
            got, normalised
        ),
        " The image is not normalised.": is_multiple(got, floats),
        " Some values are brighter than white.": is_multiple(restored, floats, most=torch.inf),
    }
    raise Wrong(
        f"With {mean=} and {std=}, your result runs {_span(got)}. When I undo the normalising, it "
        f"runs {_span(restored)}. That is not the image multiplied by one factor, with black at 0 "
        "and white at 1." + "".join(cause for cause, holds in causes.items() if holds)
    )


CLASS_SIZES = [[60, 11, 4], [5, 0, 41, 20], [30, 3, 30, 6, 1]]
DRAWS = 20_000  # for each dataset
SHARE_ERROR, COUNT_ERROR = 0.025, 7  # both are seven standard deviations of a correct sampler
FIRST_ID = 1000  # so that a sample is not its own index


def balance(answer: Answer) -> str:
    for sizes in CLASS_SIZES:
        labels = torch.repeat_interleave(torch.tensor(sizes))[torch.randperm(sum(sizes))]
        dataset = range(FIRST_ID, FIRST_ID + len(labels))
        loader = call_unchanged(answer, dataset, labels)
        expect_type(loader, DataLoader, "a DataLoader")
        given = f"I gave you {len(dataset)} samples, in classes of sizes {sizes}."
        epochs = [_balanced_epoch(loader, dataset, given) for _ in range(DRAWS // len(dataset))]
        expect(
            sorted(epochs[0]) != sorted(epochs[1]) or len(set(epochs[0])) <= len(sizes),
            f"{given} Two epochs contain exactly the same samples. To balance the classes, "
            "each epoch must choose its samples anew, with replacement.",
        )
        counts = torch.bincount(torch.tensor(epochs).flatten() - FIRST_ID, minlength=len(dataset))
        _expect_balance(counts, labels, sizes, f"{given} In {len(epochs)} epochs,")
    cause = "The sampler had a weight for each class, so it chose only among the first few samples."
    return _second_opinion(loader, cause, "few-samples")


def _balanced_epoch(loader: Iterable[Any], dataset: range, given: str) -> list[int]:
    batches = list(islice(loader, len(dataset) + 1))
    for batch in batches:
        expect_type(batch, torch.Tensor, "a tensor", "A batch")
    ids = [sample for batch in batches for sample in batch.flatten().tolist()]
    expect(all(n in dataset for n in ids), f"{given} I get samples that are not among them.")
    expect(len(ids) == len(dataset), f"{given} An epoch has {len(ids)} samples.")
    lengths = [len(batch) for batch in batches]
    expect(
        set(lengths[:-1]) == {32} and lengths[-1] <= 32,
        f"{given} The batches hold {lengths[:6]} samples. Keep the batch size at 32.",
    )
    return ids


def _expect_balance(
    counts: torch.Tensor, labels: torch.Tensor, sizes: list[int], setting: str
) -> None:
    """`counts` says how often each sample came."""
    per_class = not counts[len(sizes) :].any() and counts[: len(sizes)].all()
    expect(
        counts.all(),
        f"{setting} {int((counts == 0).sum())} of them never came."
        + f" Only the first {len(sizes)} came, as with one weight for each class."
        * bool(per_class),
    )
    classes = [counts[labels == label] for label in labels.unique()]
    shares = [float(own.sum() / counts.sum()) for own in classes]
    expect(
        all(abs(share - 1 / len(classes)) < SHARE_ERROR for share in shares),
        f"{setting} the classes that have samples got {', '.join(f'{s:.0%}' for s in shares)} "
        f"of the places. Each should get {1 / len(classes):.0%}.",
    )
    for own in classes:
        average = own.float().mean()
        expect(
            (own - average).abs().max() < COUNT_ERROR * average.sqrt(),
            f"{setting} one sample came {own.min()} times, and another of the same class "
            f"{own.max()} times. They should have the same probability.",
        )


# Answers in workers

GLOBAL_GENERATORS: list[Any] = [random.random.__self__, np.random.random.__self__]  # type: ignore[attr-defined]


class _Pickler(dill.Pickler):
    """After `from random import gauss`, a copy must still draw from the global generator."""

    def persistent_id(self, part: Any) -> int | None:
        return next((n for n, own in enumerate(GLOBAL_GENERATORS) if own is part), None)


class _Unpickler(dill.Unpickler):
    def persistent_load(self, number: int) -> Any:
        return GLOBAL_GENERATORS[number]


@dataclass(frozen=True)
class _Failure:
    """What went wrong in a worker. `account` is None for an ordinary error."""

    trace: str
    account: str | None


class _InWorkers:
    """Calls an answer from a cell in workers, forked or spawned, under the limits of any check.

    Each process gets a copy of the answer and of the names that it uses, so that a call here does
    not change what the workers start with. A failure is returned and not raised, and ends the
    worker's calls. So an epoch always runs to its end, and leaves no process behind.
    """

    def __init__(self, answer: Answer, call: Answer | None = None) -> None:
        file = io.BytesIO()
        _Pickler(file, recurse=True).dump(answer)
        self.answer, self.call, self.pickled = answer, call, file.getvalue()
        self.copies: dict[bool, Answer] = {}  # by whether this is a worker
        self.failure: _Failure | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {"call": self.call, "pickled": self.pickled, "copies": {}, "failure": None}

    def __call__(self, argument: Any) -> Any:
        in_worker = get_worker_info() is not None

        def work() -> Any:
            if in_worker not in self.copies:
                self.copies[in_worker] = _Unpickler(io.BytesIO(self.pickled)).load()
            copy = self.copies[in_worker]
            return self.call(copy, argument) if self.call else copy(argument)

        if self.failure:
            return self.failure
        try:
            with redirect_stderr(io.StringIO()), warnings.catch_warnings(action="ignore"):
                return within_limits(work) if in_worker else work()
        except Stopped as stopped:
            if not in_worker:
                raise
            account = f"In a worker, your answer was stopped, because {stopped.reason}"
            self.failure = _Failure(traceback.format_exc(), account)
        except SystemExit:
            account = "Your answer tried to exit Python. Use `return` instead."
            self.failure = _Failure(traceback.format_exc(), account)
        except Exception:
            self.failure = _Failure(traceback.format_exc(), None)
        return self.failure

    def returned(self, result: Any) -> Any:
        """A call's result. If that is a failure, it is raised here."""
        if not isinstance(result, _Failure):
            return result
        error = RuntimeError(result.trace)  # as a DataLoader reports one
        if result.account is None:
            raise error
        raise Wrong(result.account + crashes.where(error, self.answer, "It was at"))


class _Shares(IterableDataset):
    """Each worker's whole share of each of ROWS, as one sample."""

    def __init__(self, cure: _InWorkers) -> None:
        self.cure = cure

    def __iter__(self) -> Iterator[Any]:
        return map(self.cure, ROWS)


class _Stream(_Shares):
    def __iter__(self) -> Iterator[int]:
        return iter(self.cure(ROWS[0]))


def _as_it_is(sample: Any) -> Any:
    return sample


CHECKS = {
    "10-flat-loss": flat_loss,
    "10-cached": cached,
    "10-stops": stops,
    "10-speech": speech,
    "10-lean": lean,
    "10-noise": noise,
    "10-stream": stream,
    "10-ranks": ranks,
    "10-axes": axes,
    "10-jitter": jitter,
    "10-balance": balance,
}
