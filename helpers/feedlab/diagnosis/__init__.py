"""Look for silent faults in a loader, and for what slows it down."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import torch

from feedlab.diagnosis.evidence.identity import shared_samples
from feedlab.diagnosis.examination import Examination, Step
from feedlab.diagnosis.findings import Finding
from feedlab.diagnosis.parts import TABLE, is_a, one_thread
from feedlab.diagnosis.report import Diagnosis
from feedlab.diagnosis.rules import ABOUT_SPEED, RULES

NEVER_CHECKED = "Whether the labels are right, and whether the size and statistics suit the model."


def diagnose(
    loader: Iterable[Any],
    step: Step | None = None,
    *,
    seconds: float = 20,
    sampling_rate: int | None = None,
    training: bool = False,
    validation: Iterable[Any] | None = None,
) -> Diagnosis:
    """Examine a DataLoader, or any iterable of batches, for about `seconds` at most.

    `step(batch)` is one training step, to measure the wait against. It really runs, so give it a
    model that you can spare. `sampling_rate` is the model's. `training` says that the loader is for
    training, so that it should shuffle. `validation` is a second loader, which gets `seconds` of
    its own, and is compared with the first.

    `seconds` is checked between batches, and leaves out the start of workers. Your dataset runs
    only where your loader runs it: in workers, if it has any. A stream or a list of batches is read
    from its start up to six times. Under torchrun each pass takes eight batches, and the ranks
    compare an epoch's indices, or the first 32 batches of a stream or of a prepared loader.

    A column's role is read from the words in its name, and from its shape. Four samples are read
    again, to see whether reading changes them. Up to 32 are made under Python's profiling hook, to
    watch the image and audio libraries, and are compared with their files. Meanwhile four functions
    of OpenCV and `ThreadPoolExecutor.submit` are wrapped. Two loaders' samples are matched by their
    place in one dataset, by equal files (up to 20,000) or arrays, and by name.

    Stages come from pyinstrument's sampler, in one worker if the loader has any. A dataset that
    sleeps is taken to be waiting for storage, and only on Linux is that told apart from waiting for
    a core. A one-shot iterable has no stages.
    """
    for given in [loader] if validation is None else [loader, validation]:
        indexed = hasattr(given, "__getitem__") and hasattr(given, "__len__")
        not_batches = isinstance(given, Mapping | str | bytes | torch.Tensor) or is_a(given, TABLE)
        if not_batches or not (isinstance(given, Iterable) or indexed):
            raise TypeError(
                f"diagnose needs an iterable of batches, not a {type(given).__name__}. "
                "Put a dataset in a DataLoader, and a single batch in a list."
            )
    if step is not None and not callable(step):
        raise TypeError("step must be a function that takes a batch, such as your training step.")
    if not seconds > 0:
        raise ValueError(f"seconds must be above zero, not {seconds}.")
    first, second = Examination(loader, seconds, sampling_rate, training), None
    first.gather(step)
    if validation is not None:
        second = Examination(validation, seconds, sampling_rate, training=False, is_second=True)
        second.gather(None)
        first.evidence.validation = second.evidence
        with first.trying("Samples that are in both loaders"):
            first.evidence.shared = shared_samples(first.evidence, second.evidence)
    return _conclude(first, second)


@one_thread()
def _findings(examination: Examination) -> tuple[list[Finding], list[Finding]]:
    """The faults, and the advice. Advice gives way to a fault with the same code."""
    faults, advice = list[Finding](), list[Finding]()
    for rule in sorted(RULES, key=lambda rule: not rule.is_fault):
        with examination.trying(f"The rule `{rule.code}`"):
            if rule.code not in (one.code for one in faults):
                (faults if rule.is_fault else advice).extend(rule.findings(examination.evidence))
    return faults, advice


def _conclude(first: Examination, validation: Examination | None) -> Diagnosis:
    evidence, seen, (faults, advice) = first.evidence, first.evidence.seen, _findings(first)
    unchecked, incomplete = first.unchecked + _gaps(first), first.incomplete
    if seen.batches and not seen.input:
        incomplete.insert(0, "no images, sound or features were found in the batches")
    if validation:
        told = {one.code for one in faults + advice} | ABOUT_SPEED
        for ours, theirs in zip((faults, advice), _findings(validation), strict=True):
            news = (one for one in theirs if one.code not in told)
            ours.extend(replace(one, message=f"In validation: {one.message}") for one in news)
        unchecked += [
            f"In validation: {gap}" for gap in validation.unchecked if gap not in unchecked
        ]
        incomplete += validation.incomplete
    if first.preview:
        first.preview.sampling_rate = evidence.likely_rate
    return Diagnosis(
        faults,
        advice,
        [*unchecked, NEVER_CHECKED],
        seen.batches,
        first.one_shot and seen.batches > 0,
        evidence.waiting,
        list(seen.columns.values()),
        {seen.name_of(label): count for label, count in sorted(seen.classes.items())},
        first.preview,
        evidence.profile if seen.batches else None,
        list(dict.fromkeys(incomplete)),
        first.crowding,
    )


def _gaps(examination: Examination) -> list[str]:
    evidence, seen, other = (
        examination.evidence,
        examination.evidence.seen,
        examination.evidence.validation,
    )
    gaps = {
        "The time spent waiting: pass a `step`.": evidence.wait is None,
        "Shuffling, and any augmentation: pass `training=True`.": not evidence.training,
        f"The values in {sorted(seen.opaque)}: they are not ordinary tensors.": seen.opaque,
        "The range of the pixels: no column looks like images.": not seen.pictures,
        "What other ranks get: call it under torchrun. A stream needs ids.": not evidence.ranks,
        "Whether validation can be trusted: pass `validation`.": not other,
        "Shared samples, beyond those inspected: that needs two indexed datasets.": other
        and not (evidence.order and other.order),
        "Resized copies, and one speaker or scene in both loaders (lesson 20).": other,
    }
    return [gap for gap, is_open in gaps.items() if is_open and seen.batches]
