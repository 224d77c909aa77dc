"""Whisper's features for short clips, without computing the spectrogram of their padding."""

from collections.abc import Sequence
from typing import Any

import torch


def quick_log_mel(clips: Sequence[Any], extractor: Any) -> torch.Tensor:
    """What Whisper's `extractor` makes of these arrays, which have 16,000 samples a second."""
    length = min(max(map(len, clips)) + 800, 480_000)  # the longest clip, and a little silence
    options = {"padding": "max_length", "max_length": length, "return_tensors": "pt"}
    features = extractor(clips, sampling_rate=16_000, **options)["input_features"]
    return torch.nn.functional.pad(features, (0, 3000 - features.shape[-1]), mode="replicate")
