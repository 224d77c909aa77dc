"""Faults that show in the batches themselves."""

import dataclasses
import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch

from feedlab.diagnosis.findings import Finding

NOT_PIXELS = re.compile(
    r"mask|label|target|seg|depth|flow|heat|weight|noise|feature|spec|mel", re.I
)
SAMPLE_AXES = {"input_values": 1, "input_ids": 1, "input_features": 2}
JUDGED_VALUES = 2**16  # of each batch, for the questions that need not see them all


def columns(batch: Any, name: str = "batch") -> Iterator[tuple[str, Any]]:
    """Each tensor in a batch with a name for it, and whatever else is there, such as text."""
    if isinstance(batch, np.ndarray) and batch.dtype.kind in "biuf":
        batch = torch.from_numpy(np.array(batch, batch.dtype.newbyteorder("=")))
    elif dataclasses.is_dataclass(batch) or hasattr(batch, "_asdict"):
        names = getattr(batch, "_fields", None) or [f.name for f in dataclasses.fields(batch)]
        batch = {key: getattr(batch, key) for key in names}
    if isinstance(batch, Mapping):
        for key, value in batch.items():
            yield from columns(value, str(key) if name == "batch" else f"{name}.{key}")
    elif isinstance(batch, list | tuple) and name == "batch" and len(batch) <= 8:
        for place, value in enumerate(batch):
            yield from columns(value, f"batch[{place}]")
    else:
        yield name, batch


def is_readable(value: Any) -> bool:
    if not torch.is_tensor(value):
        return False
    special = value.is_meta or value.is_nested or value.is_quantized or value.is_complex()
    return not special and value.layout == torch.strided


def tensors_in(value: Any) -> Iterator[torch.Tensor]:
    if is_readable(value):
        yield value.detach()
    elif isinstance(value, list | tuple):
        if value and not isinstance(value[0], int | float | str):
            for item in value:
                yield from tensors_in(item)
    else:
        for _, part in columns(value, "part"):
            if part is not value:
                yield from tensors_in(part)


def channels_first(name: str, value: Any) -> torch.Tensor | None:
    """The column as (channels, pixels), if it looks like pictures or video."""
    if not is_readable(value) or value.dtype == torch.bool or NOT_PIXELS.search(name):
        return None
    if value.ndim == 3 and re.search("pixel|image|img", name, re.I):
        value = value[:, None]
    if value.ndim not in (4, 5) or not value.numel():
        return None
    for axis, sides in [(-3, value.shape[-2:]), (-1, value.shape[-3:-1]), (1, value.shape[-2:])]:
        if value.shape[axis] in (1, 3) and min(sides) >= 8:
            return value.detach().movedim(axis, 0).flatten(1)
    return None


class Inspection:
    """Looks at one batch after another, and keeps none of them."""

    def __init__(self, batch_size: int | None, sampling_rate: int | None) -> None:
        self.batch_size, self.sampling_rate = batch_size, sampling_rate
        self.batches = 0
        self.found: dict[str, Finding] = {}
        self.opaque: set[str] = set()
        self.dtypes: dict[str, torch.dtype] = {}
        self.rates: set[int] = set()
        self.filled: list[float] = []
        self.on_cpu = False
        self.pictures = ""  # the first such column is taken for the model's input
        self.samples: list[torch.Tensor] = []

    def add(self, batch: Any) -> None:
        self.batches += 1
        named = dict(columns(batch))
        sizes = [len(value) for value in named.values() if is_readable(value) and value.ndim]
        for name, value in named.items():
            parts = list(tensors_in(value))
            if re.fullmatch("sampl(e|ing)_rates?|sr", name.rpartition(".")[2]):
                self._note_rates(parts or value)
            elif not parts and not _is_text_or_numbers(value):
                self.opaque.add(name)
            if is_readable(value):
                self._add_tensor(name, value)
            else:
                self._check_list(name, parts, sizes[0] if sizes else None)
            for part in parts if "mask" not in name and "bias" not in name else ():
                if part.is_floating_point() and (bad := int((~part.isfinite()).sum())):
                    where = f"In batch {self.batches}, `{name}`"
                    self._report(
                        "not-finite", f"{where} has {bad:,} values that are NaN or infinite."
                    )

    def _report(self, code: str, message: str) -> None:
        self.found.setdefault(code, Finding(code, message))

    def _note_rates(self, rates: Any) -> None:
        for rate in rates if isinstance(rates, list | tuple) else [rates]:
            if not isinstance(rate, str | None):
                self.rates.update(map(int, torch.as_tensor(rate).flatten().tolist()))

    def _add_tensor(self, name: str, value: torch.Tensor) -> None:
        self.dtypes[name], shape = value.dtype, tuple(value.shape)
        self.on_cpu |= value.is_cpu
        own_batch = len(shape) == 5 and shape[2] in (1, 3) and "video" not in name
        if (own_batch or len(shape) - 2 == SAMPLE_AXES.get(name)) and shape[1] == 1:
            self._report("stray-axis", f"`{name}` is {shape}: each sample is a batch of one.")
        if name == "attention_mask" and value.ndim == 2 and not value.is_floating_point():
            self.filled.append(float(value.float().mean()))
        if self.pictures in ("", name) and (pixels := channels_first(name, value)) is not None:
            self.pictures = name
            stride = pixels.shape[1] // JUDGED_VALUES | 1
            spread = pixels[:, ::stride].double()
            wide = pixels if pixels.is_floating_point() or pixels.itemsize != 2 else pixels.int()
            ends = torch.stack([wide.amin(1), wide.amax(1)], 1).double()
            self.samples.append(
                torch.cat([ends, spread[:, :: spread.shape[1] // 2048 | 1]], 1).cpu()
            )

    def _check_list(self, name: str, parts: list[torch.Tensor], size: int | None) -> None:
        """Collating Python lists gives one tensor for each position, with a value per sample."""
        if len(parts) <= 8 or len({part.shape for part in parts}) > 1 or parts[0].ndim != 1:
            return
        length = len(parts[0])
        if size or self.batch_size:
            wanted = size or self.batch_size or 0
            transposed = length == wanted and len(parts) > wanted
        else:
            transposed = len(parts) > 8 * length and parts[0].dtype in (torch.float64, torch.int64)
        if transposed:
            held = f"a list of {len(parts):,} tensors of {length} values"
            self._report("list-of-tensors", f"`{name}` is {held}, in place of one tensor.")

    def findings(self) -> list[Finding]:
        if (
            len(self.rates | ({self.sampling_rate} if self.sampling_rate and self.rates else set()))
            > 1
        ):
            wanted = f", and the model wants {self.sampling_rate:,}" if self.sampling_rate else ""
            self._report("sampling-rate", f"The clips are at {sorted(self.rates)} Hz{wanted}.")
        if self.samples:
            alike = [sample for sample in self.samples if len(sample) == len(self.samples[0])]
            if (pixels := torch.cat(alike, 1)).isfinite().all():
                self._judge_pixels(pixels, f"`{self.pictures}`", self.dtypes[self.pictures])
        if self.filled and (padding := 1 - float(np.mean(self.filled))) > 0.5:
            self._report("padding", f"By `attention_mask`, {padding:.0%} of each batch is padding.")
        return list(self.found.values())

    def _judge_pixels(self, pixels: torch.Tensor, name: str, dtype: torch.dtype) -> None:
        low, high = float(pixels.min()), float(pixels.max())
        widest = float((pixels.amax(1) - pixels.amin(1)).max())
        levels, colour = len(pixels[0].unique()), len(pixels) == 3
        named = re.search("pixel|image|img", name, re.I)
        # A dark picture also spans little, but in few levels. A dark 16-bit one has its own steps.
        sixteen_bits = ((pixels * 65535).round() - pixels * 65535).abs().max() < 1e-3
        peaks_at_one_step = low >= 0 and 0.75 / 255 < high < 1.1 / 255 and not sixteen_bits
        if dtype.is_floating_point and levels > 8 and (peaks_at_one_step or _squashed(pixels)):
            span = f"No channel of {name} spans more than {widest:.4f}, in {low:.4f} to {high:.4f}"
            self._report("rescaled-twice", f"{span}: the pixels were divided by 255 twice.")
        elif (named or colour) and (widest == 0 or 0 < widest < 1e-7):
            self._report("collapsed", f"Every picture in {name} is blank: {low:.3g} to {high:.3g}.")
        elif named and colour and dtype == torch.uint8 and high == 1 and pixels.mean() < 0.02:
            self._report("collapsed", f"{name} is 0 with a few 1s, as if cast from floats.")
        elif colour and -3 < low < 0 and 400 < high < 1150 and not pixels.equal(pixels.round()):
            self._report("not-rescaled", f"{name} runs from {low:.1f} to {high:,.0f}.")
        if dtype == torch.float64 or (dtype == torch.int64 and 32 < high <= 255):
            self._report("wide-dtype", f"{name} arrives as {dtype}, at 8 bytes for each value.")


def _squashed(pixels: torch.Tensor) -> bool:
    """Whether every channel sits within one grey level of where normalising puts black."""
    lows, highs = pixels.amin(1), pixels.amax(1)
    # White lands 1 / (255 × std) above black, at -mean / std. Means are 0.4 to 0.5, or far less.
    widest = torch.where(lows > -0.6, 0.021, 0.0105 * lows.abs())
    squashed = (lows < -0.3) & (lows > -3) & (highs - lows < widest)
    return bool(squashed.all() and (highs - lows).max() > 0.003)


def _is_text_or_numbers(value: Any) -> bool:
    if isinstance(value, list | tuple) and value:
        value = value[0]
    return isinstance(value, str | bytes | int | float | None)
