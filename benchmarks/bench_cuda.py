"""Transfers, overlap, augmentation and JPEG decoding on a GPU. Needs only torch and torchvision."""

import io
from pathlib import Path

import torch
from PIL import Image
from torchvision.models import resnet18
from torchvision.transforms import v2

from harness import ROOT, Report, Skipped, feedlab, race

REPEATS = 15
recipes = feedlab.recipes


def measure(scratch: Path) -> Report:
    if not torch.cuda.is_available():
        raise Skipped("there is no NVIDIA GPU")
    return {**transfer(), **overlap(), **augmentation(), **jpeg_decoding()}


def transfer() -> Report:
    as_bytes = torch.randint(256, (256, 3, 224, 224), dtype=torch.uint8)
    as_floats = as_bytes / 255
    pinned_bytes, pinned_floats = as_bytes.pin_memory(), as_floats.pin_memory()
    rivals = {
        "float32": lambda: as_floats.cuda(),
        "float32, pinned": lambda: pinned_floats.cuda(non_blocking=True),
        "uint8, scaled on the GPU": lambda: as_bytes.cuda() / 255,
        "uint8, pinned, scaled on the GPU": lambda: pinned_bytes.cuda(non_blocking=True) / 255,
    }
    for rival in rivals.values():
        torch.testing.assert_close(rival().cpu(), as_floats)
    return race("Send 256 × 3×224×224 to the GPU", rivals, REPEATS)


def overlap() -> Report:
    model = resnet18().cuda().eval().requires_grad_(False)
    batches = [torch.rand(256, 3, 224, 224) for _ in range(8)]
    pinned, resident = [b.pin_memory() for b in batches], [b.cuda() for b in batches]
    side = torch.cuda.Stream()

    def on_side_stream(batch: torch.Tensor) -> torch.Tensor:
        with torch.cuda.stream(side):
            moved = batch.cuda(non_blocking=True)
        torch.cuda.current_stream().wait_stream(side)
        moved.record_stream(torch.cuda.current_stream())
        return moved

    rivals = {
        "pageable": lambda: [model(batch.cuda()) for batch in batches],
        "pinned": lambda: [model(batch.cuda()) for batch in pinned],
        "pinned, non_blocking": lambda: [model(batch.cuda(non_blocking=True)) for batch in pinned],
        "pinned, on a side stream": lambda: [model(on_side_stream(batch)) for batch in pinned],
        "already on the GPU": lambda: [model(batch) for batch in resident],
    }
    wanted = rivals["pageable"]()
    for rival in rivals.values():
        torch.testing.assert_close(rival(), wanted)
    return race("Send 8 float32 batches of 256 through ResNet-18", rivals, REPEATS)


def augmentation() -> Report:
    on_cpu = torch.rand(256, 3, 152, 152)
    images, crop = on_cpu.cuda(), v2.CenterCrop(96)
    flip_and_crop = v2.Compose([crop, v2.RandomHorizontalFlip(), v2.RandomVerticalFlip()])
    crop_and_noise = v2.Compose([v2.RandomCrop(96), v2.GaussianNoise(sigma=0.1, clip=False)])
    flips = {
        "torchvision per sample, GPU": lambda: torch.stack([flip_and_crop(x) for x in images]),
        "torchvision per sample, CPU": lambda: torch.stack([flip_and_crop(x) for x in on_cpu]),
        "lesson 07, GPU": lambda: recipes.flips(crop(images)),
        "one copy, GPU": lambda: crop(images).contiguous(),
    }
    noise = {
        "torchvision per sample, GPU": lambda: torch.stack([crop_and_noise(x) for x in images]),
        "lesson 07, GPU": lambda: recipes.add_noise(recipes.random_crop(images, 96), 0.1),
    }
    for rival in flips.values():  # flips leave each image's sum as it was
        torch.testing.assert_close(rival().sum((1, 2, 3)).cpu(), crop(on_cpu).sum((1, 2, 3)))
    return {
        **race("Two flips and a crop, 256 × 3×152×152", flips, REPEATS),
        **race("A random crop and noise, 256 × 3×152×152", noise, REPEATS),
    }


def jpeg_decoding() -> Report:
    from feedlab.recipes.encoded import decode_jpegs

    files = []
    for path in sorted(ROOT.glob("data/sky/*/*/*.jpg"))[:256]:
        file = io.BytesIO()
        Image.open(path).resize((720, 480)).save(file, "JPEG", quality=90)
        files.append(torch.frombuffer(bytearray(file.getvalue()), dtype=torch.uint8))
    rivals = {
        "one CPU core, then sent": lambda: torch.stack(
            decode_jpegs(files, torch.device("cpu"))
        ).cuda(),
        "on the GPU": lambda: torch.stack(decode_jpegs(files, torch.device("cuda"))),
    }
    first, second = (rival().float() for rival in rivals.values())
    assert (first - second).abs().mean() < 1, "the decoders differ by a grey level or more"
    return race("Decode 256 JPEGs of 720×480", rivals, REPEATS)
