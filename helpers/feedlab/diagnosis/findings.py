"""The result of `diagnose`."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from feedlab.diagnosis.preview import Preview
    from feedlab.diagnosis.stages import Stage, StageProfile

LEAST_WORK = 1e-6  # of the time: a step that takes none would make the ceiling infinite
NOTABLE_WAIT = 0.2  # of the time: below it, a perfect loader would gain less than a quarter

# Each code's lesson and fix. Codes are permanent.
FAULTS = {
    "rescaled-twice": ("02", "Give the processor uint8 pictures, or pass `do_rescale=False`."),
    "not-rescaled": ("02", "Divide by 255 before you subtract the mean."),
    "collapsed": ("04", "Print the range after each step. Keep pixels uint8 until you scale them."),
    "image-mode": ("02", 'Scale deep images down, and then call `convert("RGB")` on every image.'),
    "exif-ignored": ("02", "Call `ImageOps.exif_transpose` on each image that you open."),
    "stray-axis": ("02", "Call the processor once per batch, or keep only `[0]` of its result."),
    "not-finite": ("10", "Look for a division by zero or a log of zero, and for missing values."),
    "list-of-tensors": ("03", 'Return tensors from the dataset, or set `with_format("torch")`.'),
    "label-overflow": ("04", "Limit the dtype with `columns=[...], output_all_columns=True`."),
    "sampling-rate": ("03", "Resample each clip to the model's rate before the extractor."),
    "stereo-as-batch": ("03", "Average the channels before the extractor."),
    "audio-cut": ("03", "Cut long recordings into pieces that fit, before the extractor."),
    "shared-augmentation": ("07", "Draw a random number for each sample, not for each call."),
    "repeated-across-workers": ("06", "Draw from torch's or NumPy's global generator."),
    "repeated-across-epochs": ("06", "Draw from a global generator, and never reseed it."),
    "samples-per-worker": ("10", "Split the stream between workers with `get_worker_info()`."),
    "sharded-twice": ("08", "Shard once: let `prepare` do it, or do not prepare this loader."),
    "empty": ("00", "Check your filters and `drop_last`. A generator serves only once."),
}  # fmt: skip
ADVICE = {
    "waiting": ("06", "Convert once (lesson 04), or decode with less work and on more cores."),
    "nested-lists": ("04", "Give `map` the column's type, such as `Array3D`, with `features=`."),
    "small-arrays": ("04", "Read whole batches from Arrow, as `batch_loader` does."),
    "float-storage": ("05", "Store uint8, and scale each batch on the device."),
    "wide-dtype": ("04", "Keep pixels uint8 in the loader, and make them float32 on the device."),
    "too-many-workers": ("06", "Use no more workers than cores, unless they wait for a network."),
    "workers-restart": ("06", "Pass `persistent_workers=True`."),
    "not-pinned": ("06", "Pass `pin_memory=True`, and move batches with `non_blocking=True`."),
    "padding": ("06", "Pad to the longest in each batch, and batch samples of similar length."),
}


@dataclass(frozen=True)
class Finding:
    """`message` is the evidence. `lesson` is a number such as "02", or "" where none teaches it."""

    code: str
    message: str
    fix: str = ""
    lesson: str = ""


@dataclass(frozen=True)
class Column:
    """One column, over all the batches that were inspected.

    `shape` includes the batch axis, and has None for an axis whose length varies. A list with an
    entry for each sample counts as such an axis. `dtype` reads like "float32" or "str". `range`
    is the lowest and highest finite value, or None where the column has no numbers.
    """

    name: str
    shape: tuple[int | None, ...]
    dtype: str
    range: tuple[float, float] | None


@dataclass(frozen=True, repr=False)
class Diagnosis:
    """`waiting` is the share of the time that the step spent waiting, if there was a step.

    `class_counts` has the inspected samples of each class, by name where the dataset has names,
    in the order of the classes. It is empty if no column holds classes. `preview` shows the first
    batch. `profile` is None where the stages could not be measured.
    """

    faults: list[Finding]
    advice: list[Finding]
    unchecked: list[str]
    batches: int
    consumed: bool
    waiting: float | None
    columns: list[Column] = field(default_factory=list)
    class_counts: dict[int | str, int] = field(default_factory=dict)
    preview: "Preview | None" = None
    profile: "StageProfile | None" = None

    @property
    def ceiling(self) -> float | None:
        """The most that a faster loader could speed up training."""
        return None if self.waiting is None else 1 / max(1 - self.waiting, LEAST_WORK)

    @property
    def stages(self) -> "list[Stage]":
        """Where a batch's time goes, slowest first."""
        return list(self.profile.stages) if self.profile else []

    def batches_per_second(self, workers: int) -> float | None:
        """The throughput that the stages predict for so many workers, if they were measured."""
        return self.profile.batches_per_second(workers) if self.profile else None

    @property
    def headline(self) -> str:
        """Whether the data is right, and whether the model waits for it."""
        count = {0: "No fault", 1: "1 fault"}.get(len(self.faults), f"{len(self.faults)} faults")
        data = f"{count} found in {self.batches:,} batch{'es' * (self.batches != 1)}"
        if self.waiting is None:
            return f"{data}. Whether the model waits was not measured."
        if self.waiting <= NOTABLE_WAIT:
            return f"{data}. The model hardly waits for data: {self.waiting:.0%} of the time."
        joint = "and" if self.faults else "but"
        return f"{data}, {joint} the model waits for data {self.waiting:.0%} of the time."

    def __repr__(self) -> str:
        from feedlab.diagnosis.text import diagnosis_text

        return diagnosis_text(self)

    def _repr_html_(self) -> str:
        from feedlab.widgets.diagnosis import diagnosis_html

        return diagnosis_html(self)
