"""Faults that show in the batches themselves."""

from typing import Any

import torch
from torch.utils.data import DataLoader, default_collate

from feedlab.diagnosis.columns import columns, is_readable, tensors_in
from feedlab.diagnosis.findings import Finding
from feedlab.diagnosis.pixels import judge_pixels, sample_pixels

SAMPLE_AXES = {"input_values": 1, "input_ids": 1, "input_features": 2}
RATE_NAMES = ("sampling_rate", "sampling_rates", "sample_rate", "sample_rates", "sr")
LOWEST_RATE = 1000  # Hz: a smaller `sr` is something else, such as a scale factor
MOSTLY_PADDING = 0.5  # some padding is normal, but here most of the work is wasted
FEW_PARTS = 4  # so short a list may be meant as one, such as the edges of a box
FAR_MORE_PARTS = 8  # times their length: with no batch size to go by, only a clear case counts


class Inspection:
    """Looks at one batch after another, and keeps none of them."""

    def __init__(self, loader: DataLoader | None, sampling_rate: int | None) -> None:
        self.batch_size, self.sampling_rate = getattr(loader, "batch_size", None), sampling_rate
        self.default_collation = getattr(loader, "collate_fn", None) is default_collate
        self.batches = 0
        self.found: dict[str, Finding] = {}
        self.opaque: set[str] = set()
        self.dtypes: dict[str, torch.dtype] = {}
        self.widths: dict[str, int] = {}  # the values in one sample of each column
        self.rates: set[int] = set()
        self.filled: list[float] = []
        self.on_cpu = False
        self.pictures = ""  # the first such column is taken for the model's input
        self.samples: list[torch.Tensor] = []

    def add(self, batch: Any) -> None:
        self.batches += 1
        named = dict(columns(batch))
        tensors = {name: value for name, value in named.items() if is_readable(value)}
        sizes = [len(value) for value in tensors.values() if value.ndim]
        for name, value in named.items():
            parts = list(tensors_in(value))
            if name.rpartition(".")[2] in RATE_NAMES:
                self._note_rates(value)
            if name in tensors:
                self._note_tensor(name, value)
                self._check_axes(name, value, tensors)
            elif parts:
                self._check_list(name, parts, sizes[0] if sizes else self.batch_size)
            elif not _is_text_or_numbers(value):
                self.opaque.add(name)
            if self.pictures in ("", name) and (pixels := sample_pixels(name, value)) is not None:
                self.pictures = name
                self.samples.append(pixels)
            for part in parts:
                self._check_finite(name, part)

    def findings(self) -> list[Finding]:
        wanted = self.sampling_rate
        if len(self.rates) > 1 or (wanted and self.rates - {wanted}):
            model = f", and the model wants {wanted:,}" if wanted else ""
            self._report("sampling-rate", f"The clips are at {sorted(self.rates)} Hz{model}.")
        if self.filled and (padding := 1 - sum(self.filled) / len(self.filled)) > MOSTLY_PADDING:
            self._report("padding", f"By `attention_mask`, {padding:.0%} of each batch is padding.")
        pixels = judge_pixels(self.samples, self.pictures) if self.samples else ()
        return [*pixels, *self.found.values()]

    def _report(self, code: str, message: str) -> None:
        self.found.setdefault(code, Finding(code, message))

    def _note_rates(self, value: Any) -> None:
        rates = value.tolist() if is_readable(value) else value
        rates = rates if isinstance(rates, list | tuple) else [rates]
        if all(isinstance(r, int | float) and r >= LOWEST_RATE and r % 1 == 0 for r in rates):
            self.rates.update(map(int, rates))

    def _note_tensor(self, name: str, value: torch.Tensor) -> None:
        self.dtypes[name], self.widths[name] = value.dtype, value.shape[1:].numel()
        self.on_cpu |= value.is_cpu
        if name == "attention_mask" and value.ndim == 2 and not value.is_floating_point():
            self.filled.append(float(value.float().mean()))

    def _check_axes(self, name: str, value: torch.Tensor, tensors: dict[str, Any]) -> None:
        shape, key = tuple(value.shape), name.rpartition(".")[2]
        if len(shape) == 5:  # beside ordinary pictures, it is a set of one, as in one-shot learning
            ordinary = any(other.shape[1:] == shape[2:] for other in tensors.values())
            stray = shape[2] in (1, 3) and "video" not in name and not ordinary
        else:  # audio codecs, which take a padding_mask, do want a channel axis
            stray = len(shape) - 2 == SAMPLE_AXES.get(key) and "padding_mask" not in tensors
        if stray and shape[1] == 1:
            self._report("stray-axis", f"`{name}` is {shape}: each sample is a batch of one.")

    def _check_list(self, name: str, parts: list[torch.Tensor], size: int | None) -> None:
        """Collating Python lists gives one tensor for each position, with a value per sample."""
        unlike = len({(part.shape, part.dtype) for part in parts}) > 1
        if len(parts) <= FEW_PARTS or unlike or parts[0].ndim != 1:
            return
        count, length = len(parts), len(parts[0])
        if size and self.default_collation:
            transposed = length <= size
        elif size:  # a collate function of one's own may keep a tensor for each sample
            transposed = length == size and count > size
        else:
            from_python = parts[0].dtype in (torch.float64, torch.int64)
            transposed = count > FAR_MORE_PARTS * length and from_python
        if transposed:
            held = f"a list of {count:,} tensors of {length} values"
            self._report("list-of-tensors", f"`{name}` is {held}, in place of one tensor.")

    def _check_finite(self, name: str, values: torch.Tensor) -> None:
        if not values.is_floating_point() or not (bad := int((~values.isfinite()).sum())):
            return
        if not ((values == 0) | values.isneginf()).all():  # that is an additive mask
            where = f"In batch {self.batches}, `{name}`"
            self._report("not-finite", f"{where} has {bad:,} values that are NaN or infinite.")


def _is_text_or_numbers(value: Any) -> bool:
    if isinstance(value, list | tuple) and value:
        value = value[0]
    return isinstance(value, str | bytes | int | float | None)
