"""What `diagnose` can say, and the report that holds it."""

import textwrap
from dataclasses import dataclass
from typing import Literal

Section = tuple[str, str, Literal["healthy", "fault", "advice", "remark"]]  # title, text, kind

LEAST_WORK = 1e-6  # of the time: a step that takes none would make the ceiling infinite
MOSTLY_WAITING = 0.5  # from here the ceiling is 2× or more, and a second decimal is noise
LINE_WIDTH = 100  # of the report as plain text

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
    """`message` is the evidence."""

    code: str
    message: str

    @property
    def lesson(self) -> str:
        return (FAULTS | ADVICE)[self.code][0]

    @property
    def fix(self) -> str:
        return (FAULTS | ADVICE)[self.code][1]


@dataclass(frozen=True, repr=False)
class Diagnosis:
    """`waiting` is the share of the time that the step spent waiting, if there was a step."""

    faults: list[Finding]
    advice: list[Finding]
    unchecked: list[str]
    batches: int
    consumed: bool
    waiting: float | None

    @property
    def ceiling(self) -> float | None:
        """The most that a faster loader could speed up training."""
        return None if self.waiting is None else 1 / max(1 - self.waiting, LEAST_WORK)

    def sections(self) -> list[Section]:
        """The report's words, for a view to lay out. The last says what was not checked."""
        count = {0: "No fault", 1: "1 fault"}.get(len(self.faults), f"{len(self.faults)} faults")
        remarks = []
        if self.consumed:
            remarks.append("They came from a one-shot iterable, and are consumed: make a new one.")
        if self.waiting is not None:
            gain = f"{self.ceiling:,.{2 if self.waiting < MOSTLY_WAITING else 1}f}×"
            remarks.append(
                f"The step waited for data {self.waiting:.0%} of the time. So the ceiling, with a "
                f"perfect loader, is {gain} the present speed."
            )
        title = f"{count} found in {self.batches:,} batch{'es' * (self.batches != 1)}."
        return [
            (title, " ".join(remarks), "remark" if self.faults else "healthy"),
            *((f"Fault `{one.code}`.", _with_fix(one), "fault") for one in self.faults),
            *((f"Advice `{one.code}`.", _with_fix(one), "advice") for one in self.advice),
            ("Not checked:", "".join(f"\n• {gap}" for gap in self.unchecked), "remark"),
        ]

    def __repr__(self) -> str:
        lines = "\n\n".join(f"{title} {text}" for title, text, _ in self.sections()).split("\n")
        return "\n".join(textwrap.fill(line, LINE_WIDTH, subsequent_indent="  ") for line in lines)

    def _repr_html_(self) -> str:
        from feedlab.widgets.diagnosis import diagnosis_html

        return diagnosis_html(self)


def _with_fix(finding: Finding) -> str:
    return f"{finding.message}\nFix: {finding.fix} See lesson {finding.lesson}."
