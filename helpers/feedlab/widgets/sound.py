"""See and hear a clip, at its own sampling rate or a wrong one."""

import io
from typing import Any

import ipywidgets
import numpy as np
import soundfile
import torch
import torchaudio
from matplotlib.axes import Axes

from feedlab.widgets.markup import BLUE
from feedlab.widgets.panel import Panel, View, drawing, to_png

RATES = (4000, 8000, 16000, 22050, 44100, 48000)
WINDOWS_MS = (4, 8, 16, 25, 50, 100)
FLOOR_DB = -80  # below the loudest part: Whisper's features stop there too
LONGEST_SECONDS = 10  # each redraw sends the whole sound to the browser again
PLOT_COLUMNS = 600  # about the pixels across a plot: more points than that cannot be seen


def listen(samples: Any, sampling_rate: int) -> View:
    """Show a mono clip's waveform, with a player to hear it."""
    clip = _as_mono(samples)
    with drawing(1.9) as figure:
        axes = figure.add_axes((0.09, 0.25, 0.88, 0.7))
        _draw_waveform(axes, clip, sampling_rate)
        axes.set_xlabel("time (s)")
        return View(to_png(figure), _describe(clip, sampling_rate), _wav(clip, sampling_rate))


def spectrogram_explorer(samples: Any, sampling_rate: int) -> Panel:
    """See and hear what another sampling rate or window does to a mono clip's spectrogram."""
    whole = _as_mono(samples)
    original = whole[: LONGEST_SECONDS * sampling_rate]
    cut = f" Only the first {LONGEST_SECONDS} s of the clip are used." * (
        len(original) < len(whole)
    )
    true_seconds = len(original) / sampling_rate

    def draw(rate: int, resample: bool, window_ms: int) -> View:
        clip = (
            torchaudio.functional.resample(original, sampling_rate, rate) if resample else original
        )
        seconds = len(clip) / rate
        with drawing(3.9) as figure:
            above = figure.add_axes((0.09, 0.74, 0.78, 0.23))
            below = figure.add_axes((0.09, 0.12, 0.78, 0.58))
            _draw_waveform(above, clip, rate)
            decibels = _decibels(clip, window=rate * window_ms // 1000)
            extent = (0, seconds, 0, rate / 2000)
            picture = below.imshow(decibels, "magma", extent=extent, **_SPECTROGRAM)
            # The axes hold still as the rate moves, so that the clip is seen to stretch.
            time_axis = (0, max(seconds, true_seconds))
            above.set(xlim=time_axis, xticks=[], yticks=[-1, 0, 1])
            below.set(xlim=time_axis, ylim=(0, max(8, rate / 2000)), facecolor="0.85")
            below.set(xlabel="time (s)", ylabel="frequency (kHz)")
            scale = figure.add_axes((0.885, 0.12, 0.015, 0.58))
            figure.colorbar(picture, scale, ticks=[FLOOR_DB, -40, 0], label="level (dB)")
            caption = f"{_describe(clip, rate)} {_consequence(sampling_rate, rate, resample)}"
            return View(to_png(figure), caption + cut, _wav(clip, rate))

    rates = [(f"{rate / 1000:g} kHz", rate) for rate in sorted({*RATES, sampling_rate})]
    windows = [(f"{ms} ms", ms) for ms in WINDOWS_MS]
    return Panel(
        draw,
        {
            "rate": ipywidgets.SelectionSlider(
                options=rates, value=sampling_rate, description="rate"
            ),
            "resample": ipywidgets.Checkbox(False, description="resample to this rate"),
            "window_ms": ipywidgets.SelectionSlider(
                options=windows, value=25, description="window"
            ),
        },
    )


_SPECTROGRAM: dict[str, Any] = {
    "origin": "lower",
    "aspect": "auto",
    "vmin": FLOOR_DB,
    "vmax": 0,
    "interpolation": "nearest",
    "interpolation_stage": "data",
}


def _as_mono(samples: Any) -> torch.Tensor:
    clip = torch.as_tensor(samples).detach().cpu().float()
    if clip.ndim != 1 or len(clip) == 0:
        raise ValueError(
            f"Expected one mono clip of shape (T,), but got {tuple(clip.shape)}. "
            "Pick one clip and average its channels."
        )
    return clip


def _describe(clip: torch.Tensor, rate: int) -> str:
    return f"{len(clip):,} samples at {rate:,} Hz last {len(clip) / rate:.2f} s."


def _consequence(true_rate: int, rate: int, resampled: bool) -> str:
    if rate == true_rate:
        return "This is the clip's own rate."
    if resampled:
        return "Resampled: the speed and the pitch are unchanged."
    return f"Not resampled: the speed and every frequency are multiplied by {rate / true_rate:.2g}."


def _draw_waveform(axes: Axes, clip: torch.Tensor, rate: int) -> None:
    """The highest and lowest sample under each column of pixels."""
    starts = np.arange(0, len(clip), max(1, len(clip) // PLOT_COLUMNS))
    low, high = (extreme.reduceat(clip.numpy(), starts) for extreme in (np.minimum, np.maximum))
    axes.fill_between(starts / rate, low, high, color=BLUE, linewidth=0.6)
    peak = max(1.0, clip.abs().max().item())
    axes.set(xlim=(0, len(clip) / rate), ylim=(-peak, peak), ylabel="amplitude")


def _decibels(clip: torch.Tensor, window: int) -> np.ndarray:
    hop = max(window // 4, len(clip) // PLOT_COLUMNS, 1)
    taper = torch.hann_window(window)
    level = torch.stft(
        clip, window, hop, window=taper, pad_mode="constant", return_complex=True
    ).abs()
    return (20 * torch.log10(level / level.max().clamp(min=1e-9) + 1e-9)).numpy()


def _wav(clip: torch.Tensor, rate: int) -> bytes:
    buffer = io.BytesIO()
    quiet_enough = clip / clip.abs().max().clamp(min=1)
    soundfile.write(buffer, quiet_enough.numpy(), rate, format="WAV", subtype="PCM_16")
    return buffer.getvalue()
