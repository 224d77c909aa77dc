"""Does lesson 12's pipeline train as well as the stock one? A short fine-tune, with many seeds."""

import shutil
from functools import partial
from pathlib import Path
from statistics import fmean, stdev

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader
from torchvision.datasets import ImageFolder
from torchvision.models import resnet18
from torchvision.transforms import v2

from crop_pipelines import Job, Pipeline, as_pair, cached, normalised, ours, stock
from harness import ROOT, Report

CHECKPOINT, CROP_PCT = "timm/resnet18.a1_in1k", 0.95
SEEDS, EPOCHS, SIZE, BATCH = 24, 4, 96, 16
# Shrunk in step with the crops, a cache loses as much as one of this side does for crops of 224.
CACHES = {
    f"a cache of {n} px": partial(cached, side=round(SIZE * n / 224)) for n in (256, 384, 512)
}
PIPELINES = {"stock": stock, "ours": ours, **CACHES}


def measure(scratch: Path) -> Report:
    job = Job(shutil.copytree(ROOT / "data/sky/train", scratch / "train"), BATCH, SIZE)
    resize = v2.Resize(int(SIZE / CROP_PCT), v2.InterpolationMode.BICUBIC)
    evaluation = v2.Compose([resize, v2.CenterCrop(SIZE), v2.PILToTensor()])
    held_out = ImageFolder(ROOT / "data/sky/test", evaluation)
    test = next(iter(DataLoader(held_out, len(held_out))))
    print(f"\nAccuracy on {len(held_out)} held-out photographs, with {SEEDS} seeds")
    results = {}
    for name, pipeline in PIPELINES.items():
        results[name] = runs = [accuracy(pipeline, job, test, seed) for seed in range(SEEDS)]
        spread = f"± {stdev(runs):.1%} ({min(runs):.1%}–{max(runs):.1%})"
        gaps = [mine - theirs for mine, theirs in zip(runs, results["stock"], strict=True)]
        gap = f"{100 * fmean(gaps):+.1f} ± {100 * stdev(gaps) / SEEDS**0.5:.1f} points from stock"
        print(f"{name:22}{fmean(runs):.1%} {spread}, {gap}", flush=True)
    return results


def accuracy(pipeline: Pipeline, job: Job, test: list[torch.Tensor], seed: int) -> float:
    torch.manual_seed(seed)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    model = resnet18()
    model.load_state_dict(load_file(hf_hub_download(CHECKPOINT, "model.safetensors")))
    model.fc = torch.nn.Linear(model.fc.in_features, len(set(job.listing[1])))
    model.to(device)
    loader = pipeline(job, shuffle=True, drop_last=True)
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.001, EPOCHS * len(loader))
    for _ in range(EPOCHS):
        for pixels, labels in map(as_pair, loader):
            optimizer.zero_grad()
            cross_entropy(model(normalised(pixels.to(device))), labels.to(device)).backward()
            optimizer.step()
            schedule.step()
    pixels, labels = test
    with torch.no_grad():
        guesses = model.eval()(normalised(pixels.to(device))).argmax(1).cpu()
    return (guesses == labels).float().mean().item()
