"""Whisper-tiny with random weights, fed from FLAC clips of 2 to 10 s."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, RandomSampler

from feeding import PREFETCH, Trial, cores_for
from harness import Report, feedlab

CLIPS, DRAWS, TOKENS = 256, 100_000, 24
SMALL = {
    "d_model": 8,
    "encoder_layers": 1,
    "decoder_layers": 1,
    "encoder_ffn_dim": 8,
    "decoder_ffn_dim": 8,
    "encoder_attention_heads": 1,
    "decoder_attention_heads": 1,
}
recipes = feedlab.recipes


def measure(scratch: Path, device: torch.device, trial: Trial) -> Report:
    import soundfile
    from transformers import WhisperConfig, WhisperFeatureExtractor, WhisperForConditionalGeneration

    rng, files = np.random.default_rng(0), [scratch / f"{number}.flac" for number in range(CLIPS)]
    for file in files:
        soundfile.write(file, rng.normal(0, 0.05, rng.integers(32_000, 160_000)), 16_000)
    extractor = WhisperFeatureExtractor()
    log_mel = recipes.LogMel(extractor)
    config = WhisperConfig(**({} if device.type == "cuda" else SMALL))
    model = WhisperForConditionalGeneration(config).to(device)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-5)
    labels = torch.randint(50_000, (trial.batch, TOKENS), device=device)

    def step(batch: dict[str, torch.Tensor]) -> None:
        with torch.autocast(device.type, torch.bfloat16, enabled=device.type == "cuda"):
            loss = model(**batch, labels=labels).loss
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    def loader(collate: Callable[..., Any], stages: list[Any], cores: int) -> Any:
        batches = DataLoader(
            files,
            trial.batch,
            sampler=RandomSampler(files, True, DRAWS, torch.Generator().manual_seed(0)),
            collate_fn=lambda some: dict(collate([recipes.read_audio(f).numpy() for f in some])),
            num_workers=cores,
            prefetch_factor=PREFETCH,
            pin_memory=device.type == "cuda",
        )
        return recipes.OnDevice(batches, device, stages)

    extract = partial(extractor, sampling_rate=16_000, return_tensors="pt")
    of_clips = partial(log_mel.of_clips, with_mask=False)
    on_device = recipes.LogMel(extractor)  # its constants move there, and workers' must not
    pipelines = {
        "the extractor": partial(loader, extract, []),
        "`LogMel` in workers": partial(loader, of_clips, []),
        "`LogMel` on the device": partial(loader, partial(of_clips, waveforms=True), [on_device]),
    }
    ready, *others = (next(iter(make(1))) for make in pipelines.values())
    for other in others:
        torch.testing.assert_close(other, ready, rtol=0, atol=1e-4)
    return cores_for("Whisper-tiny", pipelines, step, ready, trial)
