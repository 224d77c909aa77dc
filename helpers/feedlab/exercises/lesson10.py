"""Checks for lesson 10. Each judges the cure by its results, and only then asks `diagnose`."""

import io
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import dill
import numpy as np
import soundfile
import torch
from torch.utils.data import DataLoader, IterableDataset

from feedlab.diagnosis import diagnose
from feedlab.exercises.judging import Answer, close, expect, expect_tensor, expect_type


def _second_opinion(loader: Iterable[Any], cause: str, code: str) -> str:
    faults = [f"`{fault.code}`" for fault in diagnose(loader, seconds=4).faults]
    verdict = f"still reports {', '.join(faults)}" if faults else "finds no fault"
    return f"{cause} `diagnose` calls that `{code}`, and {verdict} in your version."


def _pictures(count: int = 16) -> torch.Tensor:
    """Of differing contrast, and never quite black or white."""
    return (10 + torch.rand(count, 1, 1, 1) * torch.randint(240, (count, 1, 28, 28))).byte()


def _loader(samples: Any, batch_size: int, collate: Answer, workers: int = 0) -> DataLoader:
    return DataLoader(samples, batch_size, collate_fn=collate, num_workers=workers)


def _fed(answer: Answer, images: torch.Tensor) -> DataLoader:
    return _loader(images, 8, lambda some: {"image": answer(torch.stack(some))})


class _Portable:
    """A function from a cell, in a form that reaches spawned workers too."""

    def __init__(self, answer: Answer) -> None:
        self.answer = answer

    def __call__(self, *arguments: Any) -> Any:
        return self.answer(*arguments)

    def __getstate__(self) -> bytes:
        return dill.dumps(self.answer, recurse=True)

    def __setstate__(self, state: bytes) -> None:
        self.answer = dill.loads(state)


class _Stream(IterableDataset):
    def __init__(self, answer: Answer, count: int) -> None:
        self.rows = partial(_Portable(answer), range(count))

    def __iter__(self) -> Iterator[int]:
        return iter(self.rows())


def flat_loss(answer: Answer) -> str:
    from transformers import ViTImageProcessor

    images = _pictures()
    for mean, std in [(0.5, 0.5), (0.3, 0.2)]:
        processor = ViTImageProcessor(do_resize=False, image_mean=[mean], image_std=[std])
        got, wanted = answer(images, processor), (images / 255 - mean) / std
        expect_tensor(got, wanted)
        span = f"Your values run from {got.min():.3f} to {got.max():.3f}."
        expect(got.std() > 0.05, f"{span} The pictures are still all but blank.")
        expect(got.max() < 10, f"{span} Now nothing rescales them at all.")
        expect(close(got, wanted), f"{span} They should be normalised as `processor` says.")
    cure = _fed(lambda batch: answer(batch, processor), images)
    return _second_opinion(cure, "The pixels were divided by 255 twice.", "rescaled-twice")


def cached(answer: Answer) -> str:
    images = _pictures()
    for batch in (images.long(), images):
        got = answer(batch)
        expect_tensor(got, images / 255)
        found = f"In a batch of {batch.dtype}, the value {batch.max()} became {got.max():.3g}."
        expect(got.max() > 0.01, f"{found} The pictures are still black.")
        expect(close(got, images / 255), f"{found} Only 255 should become 1, in any batch.")
    cause = "Scaling by the largest `int64` made every picture black."
    return _second_opinion(_fed(answer, images.long()), cause, "collapsed")


def stops(answer: Answer) -> str:
    images = _pictures()
    images[3], images[9] = 0, 255
    got = answer(images)
    expect_tensor(got, images.float())
    expect(got.isfinite().all(), "Some pictures still give values that are not finite.")
    usual = got[images.float().std((1, 2, 3)) > 5].flatten(1)
    standard = usual.mean(1).abs().max() < 0.01 and (usual.std(1) - 1).abs().max() < 0.01
    expect(standard, "Each ordinary picture should still get a mean of 0 and a deviation of 1.")
    expect(got[[3, 9]].abs().max() < 0.1, "A picture of one flat shade should become all zeros.")
    cause = "One blank picture led to 0 / 0."
    return _second_opinion(_fed(answer, images), cause, "not-finite")


def speech(answer: Answer) -> str:
    from transformers import Wav2Vec2FeatureExtractor

    def one_second(rate: int) -> io.BytesIO:
        file = io.BytesIO()
        soundfile.write(
            file, np.sin(2 * np.pi * 440 * np.arange(rate) / rate) / 2, rate, format="WAV"
        )
        return io.BytesIO(file.getvalue())

    def process(rates: list[int]) -> Any:
        return answer([one_second(rate) for rate in rates], Wav2Vec2FeatureExtractor())

    for rates in ([8000, 8000], [8000, 22050, 16000]):
        got = process(rates)
        expect_type(got, torch.Tensor, "a tensor")
        expect(got.ndim == 2 and len(got) == len(rates), "Return one row for each file.")
        for rate, clip in zip(rates, got, strict=True):
            pitch = int(torch.fft.rfft(clip).abs().argmax()) * 16000 / len(clip)
            heard = (
                f"In a file at {rate:,} Hz, a tone of 440 Hz reaches the model as {pitch:.0f} Hz."
            )
            expect(abs(pitch - 440) < 5, heard)
        expect(abs(got.std() - 1) < 0.05, "The clips should still go through the extractor.")
    cure = _loader([8000, 22050], 2, process)
    return _second_opinion(cure, "Clips at 8 kHz were passed off as 16 kHz.", "sampling-rate")


def lean(answer: Answer) -> str:
    bars = torch.zeros(64, 1, 29, 29, dtype=torch.uint8)
    bars[:, :, 2:27, 13:16] = torch.arange(150, 214).reshape(-1, 1, 1, 1)
    got = answer(bars)
    expect_tensor(got, bars / 255)
    own = close(got.amax((1, 2, 3)), bars.amax((1, 2, 3)) / 255, 0.002)
    expect(own, "Each picture should keep its place in the batch, and be scaled to 0..1.")
    down, across = torch.meshgrid(*[torch.arange(-14.0, 15)] * 2, indexing="ij")
    skew, height = ((got * m).sum((1, 2, 3)) for m in (2 * down * across, down**2 - across**2))
    angles = torch.atan2(skew, height).rad2deg() / 2
    spread = f"I gave you 64 upright bars. They lean by {angles.min():.0f}° to {angles.max():.0f}°"
    expect(angles.std() > 2, f"{spread}: all alike.")
    expect(-44 < angles.min() < -25 and 25 < angles.max() < 44, f"{spread}, not by -40° to 40°.")
    cause = "A whole batch shared one angle."
    return _second_opinion(_fed(answer, bars[:8]), cause, "shared-augmentation")


def noise(answer: Answer) -> str:
    grey = list(torch.full((32, 1, 8, 8), 0.5))
    got = answer(grey)
    expect_tensor(got, torch.stack(grey))
    found = f"Pictures of 0.5 came out with a mean of {got.mean():.2f} ± {got.std():.2f}"
    expect(abs(got.mean() - 0.5) < 0.02 and abs(got.std() - 0.1) < 0.02, f"{found}, not 0.5 ± 0.1.")
    loader = _loader(grey, 8, _Portable(answer), workers=2)
    first, second = (torch.cat(list(loader)) for _ in range(2))
    found = f"With two workers, only {len(first.unique(dim=0))} of 32 pictures are different"
    expect(not first[:8].equal(first[8:16]), f"{found}: the workers repeat each other.")
    expect(len(first.unique(dim=0)) == 32, f"{found}: a worker repeats its own draws.")
    again = 64 - len(torch.cat([first, second]).unique(dim=0))
    expect(not again, f"The workers differ, but the second epoch repeats {again} pictures.")
    cause = "Each worker, in each epoch, began with a copy of the same generator."
    return _second_opinion(loader, cause, "repeated-across-workers")


def stream(answer: Answer) -> str:
    expect_type(answer(range(3)), Iterable, "a generator")
    for workers in (0, 3):
        loader = DataLoader(_Stream(answer, 64), 8, num_workers=workers)
        _expect_each_once(loader, 64, f"With {workers} workers")
    return _second_opinion(loader, "Every worker read the whole stream.", "samples-per-worker")


def ranks(answer: Answer) -> str:
    for count, world in [(64, 2), (96, 3)]:
        loaders = [answer(range(count), rank, world) for rank in range(world)]
        expect_type(loaders[0], DataLoader, "a DataLoader")
        batches = [batch for loader in loaders for batch in loader]
        _expect_each_once(batches, count, f"On {world} ranks")
        expect(all(len(batch) == 8 for batch in batches), "Keep the batch size at 8.")
    return _second_opinion(
        loaders[0], "The sampler and `prepare` each took a share.", "sharded-twice"
    )


def _expect_each_once(batches: Iterable[Any], count: int, setting: str) -> None:
    seen = Counter(int(sample) for batch in batches for sample in batch)
    missing, repeated = count - len(seen), sum(times > 1 for times in seen.values())
    expect(not missing, f"{setting}, {missing} of {count} samples are never seen.")
    expect(not repeated, f"{setting}, {repeated} of {count} samples come more than once.")


CHECKS = {
    "10-flat-loss": flat_loss,
    "10-cached": cached,
    "10-stops": stops,
    "10-speech": speech,
    "10-lean": lean,
    "10-noise": noise,
    "10-stream": stream,
    "10-ranks": ranks,
}
