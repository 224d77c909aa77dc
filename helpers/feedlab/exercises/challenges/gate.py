"""Is the data right? Judged from the batches alone, and said as symptoms, never as cures."""

from collections.abc import Iterator
from itertools import chain, combinations
from typing import NamedTuple

import numpy as np
import torch

from feedlab.exercises.challenges.jobs import BATCH, FILES, MEAN, STD, Job, Store
from feedlab.exercises.challenges.running import Batch
from feedlab.exercises.judging import Wrong
from feedlab.widgets.images import show_images
from feedlab.widgets.panel import View
from feedlab.widgets.score_sheet import waveforms

TOLERANCE = 0.15  # of the data's deviation: passes another resampler, and not half the resolution
FAIR_FLIPS = (0.35, 0.65)  # five deviations of a probability of 0.5, over the three epochs
LEAST_REACH = 0.75  # of the room that a window has
LEAST_CLASSES = 4.0  # in a batch, on average. A shuffle gives 4.9 of the 5.
MOST_ALIKE = 0.3  # of the places or draws of two epochs. Chance gives about 0.01.


class Match(NamedTuple):
    """The window of a file that a sample is most like."""

    error: float
    file: int
    flipped: bool
    place: tuple[int, ...]


def symptoms(job: Job, store: Store, epochs: list[list[Batch]]) -> list[Wrong]:
    """Later questions make sense only once the earlier ones have good answers."""
    if found := list(_of_form(job, epochs)):
        return found[:1]
    inputs = [torch.cat([batch[0] for batch in batches]) for batches in epochs]
    matches = [[*_match(job, store.wholes, samples)] for samples in inputs]
    if found := list(_of_values(job, store, torch.cat(inputs), [*chain(*matches)])):
        return found
    labels = [torch.cat([batch[1] for batch in batches]).tolist() for batches in epochs]
    said = [
        *_of_files(store, matches, labels),
        *_of_order(store, matches),
        *_of_draws(job, store, matches),
    ]
    return [Wrong(symptom) for symptom in dict.fromkeys(said)]


def _of_form(job: Job, epochs: list[list[Batch]]) -> Iterator[Wrong]:
    for number, batches in enumerate(epochs):
        sizes = [len(inputs) for inputs, _ in batches]
        if not sizes or set(sizes[:-1]) - {BATCH} or sizes[-1] > BATCH:
            yield Wrong(f"The batches of epoch {number} have these sizes: {sizes[:12]}.")
        for inputs, labels in batches:
            if (inputs.dtype, inputs.shape[1:]) != (torch.float32, job.shape):
                yield Wrong(f"The inputs are {inputs.dtype} of shape {tuple(inputs.shape)}.")
            if (labels.dtype, labels.shape) != (torch.int64, inputs.shape[:1]):
                yield Wrong(f"The labels are {labels.dtype} of shape {tuple(labels.shape)}.")
            if not inputs.isfinite().all():
                yield Wrong("Some inputs are not finite.")


def _match(job: Job, wholes: torch.Tensor, samples: torch.Tensor) -> Iterator[Match]:
    """The squared distance to every window of every file, through the Fourier transform."""
    wholes, samples = (x if x.ndim > 2 else x[:, None] for x in (wholes, samples))
    size, spectra = wholes.shape[2:], torch.fft.rfftn(wholes, wholes.shape[2:])
    room = [
        slice(whole - window + 1) for whole, window in zip(size, samples.shape[2:], strict=True)
    ]

    def slid(spectra: torch.Tensor, window: torch.Tensor) -> torch.Tensor:
        product = (spectra * torch.fft.rfftn(window, size).conj()).sum(1)
        return torch.fft.irfftn(product, size)[(..., *room)]

    energy = slid(torch.fft.rfftn(wholes**2, size), torch.ones_like(samples[0]))
    for sample in samples:
        alike = torch.stack([slid(spectra, sample), slid(spectra, job.flip(sample))])
        distances = energy - 2 * alike + sample.square().sum()
        flipped, file, *place = map(
            int, np.unravel_index(distances.argmin().item(), distances.shape)
        )
        spread = wholes[file].std() if len(size) == 1 else 1  # images are normalised already
        error = (distances.min().clamp(min=0) / sample.numel()).sqrt() / spread
        yield Match(error.item(), file, bool(flipped), tuple(place))


def _of_values(
    job: Job, store: Store, inputs: torch.Tensor, matches: list[Match]
) -> Iterator[Wrong]:
    if odd := [number for number, match in enumerate(matches) if match.error > TOLERANCE]:
        theirs, right = inputs[odd], store.wholes
        yield Wrong(
            f"{len(odd)} of {len(matches)} samples are not what the brief makes of any file. Their "
            f"values run from {theirs.min():.3g} to {theirs.max():.3g}, and the right ones from "
            f"{right.min():.3g} to {right.max():.3g}. The first is shown beside a right sample.",
            _beside_a_right_one(job, store, inputs[odd[0]], matches[odd[0]]),
        )


def _beside_a_right_one(job: Job, store: Store, sample: torch.Tensor, match: Match) -> View:
    right = store.wholes[match.file]
    for axis, start in enumerate(match.place, -len(match.place)):
        right = right.narrow(axis, start, job.shape[axis])
    pair = torch.stack([sample, job.flip(right) if match.flipped else right])
    titles = ["yours", "the most similar right one"]
    if job.kind == "images":
        return show_images(pair * STD + MEAN, titles)
    return waveforms(dict(zip(titles, pair, strict=True)))


def _of_files(store: Store, matches: list[list[Match]], labels: list[list[int]]) -> Iterator[str]:
    if uneven := [epoch for epoch in matches if sorted(m.file for m in epoch) != [*range(FILES)]]:
        files = {match.file for match in uneven[0]}
        yield f"An epoch has {len(uneven[0])} samples, from {len(files)} of the {FILES} files."
    pairs = [
        pair for epoch in zip(matches, labels, strict=True) for pair in zip(*epoch, strict=True)
    ]
    if wrong := sum(store.labels[match.file].item() != label for match, label in pairs):
        yield f"{wrong} of {len(pairs)} samples have the wrong label."


def _in_batches(epoch: list[Match]) -> list[list[Match]]:
    return [epoch[start : start + BATCH] for start in range(0, len(epoch) - BATCH + 1, BATCH)]


def _alike(first: list, second: list) -> bool:
    return np.mean([one == other for one, other in zip(first, second, strict=False)]) > MOST_ALIKE


def _of_order(store: Store, matches: list[list[Match]]) -> Iterator[str]:
    for epoch in matches:
        classes = [
            len({store.labels[m.file].item() for m in batch}) for batch in _in_batches(epoch)
        ]
        if classes and np.mean(classes) < LEAST_CLASSES:
            yield "In at least one epoch, the batches are not a fair mix of the classes."
    for first, second in combinations([[match.file for match in epoch] for epoch in matches], 2):
        if _alike(first, second):
            yield "Two epochs have the files in much the same order."


def _of_draws(job: Job, store: Store, matches: list[list[Match]]) -> Iterator[str]:
    every = [match for epoch in matches for match in epoch]
    batches = [batch for epoch in matches for batch in _in_batches(epoch)]
    if not FAIR_FLIPS[0] < (flips := np.mean([match.flipped for match in every])) < FAIR_FLIPS[1]:
        yield f"{flips:.0%} of the samples are flipped, and the brief asks for about half."
    elif sum(len({match.flipped for match in batch}) == 1 for batch in batches) > len(batches) / 2:
        yield "The samples of a batch are all flipped, or none is."
    places = np.array([match.place for match in every])
    room = np.subtract(store.wholes.shape[1:], job.shape)[-places.shape[1] :]
    variety = [len({match.place for match in batch}) for batch in batches]
    if (np.ptp(places, axis=0) < LEAST_REACH * room).any() or np.mean(variety or BATCH) < BATCH / 2:
        yield "The samples are cut at too few different places."
    for first, second in combinations(matches, 2):
        by_file = [sorted(epoch, key=lambda match: match.file) for epoch in (first, second)]
        if any(
            _alike([m.place for m in a], [m.place for m in b])
            for a, b in [by_file, (first, second)]
        ):
            yield "Two epochs have much the same random crops."
