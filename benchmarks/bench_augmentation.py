"""Per-sample augmentation of 256 galaxies on the CPU."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torchvision.transforms import v2

import feedlab
from feedlab import recipes
from harness import Report, available, race

Augment = Callable[[torch.Tensor], torch.Tensor]


def per_sample(*steps: Any) -> Augment:
    chain = v2.Compose(steps)
    return lambda images: torch.stack([chain(image) for image in images])


def kornia_flips() -> Augment:
    from kornia import augmentation as K

    flips = torch.nn.Sequential(K.RandomHorizontalFlip(), K.RandomVerticalFlip())
    return lambda images: flips(v2.CenterCrop(96)(images))


def kornia_noise() -> Augment:
    from kornia import augmentation as K

    return torch.nn.Sequential(K.RandomCrop((96, 96)), K.RandomGaussianNoise(std=0.1, p=1))


def measure(scratch: Path) -> Report:
    batch = next(iter(feedlab.batch_loader(feedlab.load("galaxies")["train"], 256)))
    images = batch["image"].permute(0, 3, 1, 2).contiguous()
    crop, both = v2.CenterCrop(96), [v2.RandomHorizontalFlip(), v2.RandomVerticalFlip()]
    flips = {
        "torchvision, flips first": per_sample(*both, crop),
        "torchvision, crop first": per_sample(crop, *both),
        **available({"Kornia": kornia_flips}),
        "lesson 07's flips": lambda x: recipes.flips(crop(x)),
    }
    noisy = {
        "torchvision": per_sample(v2.RandomCrop(96), v2.GaussianNoise(sigma=0.1, clip=False)),
        **available({"Kornia": kornia_noise}),
        "lesson 07": lambda x: recipes.add_noise(recipes.random_crop(x, 96), 0.1),
    }
    copies, centre = images[:1].repeat(64, 1, 1, 1), crop(images[0])
    ways = torch.stack([centre, centre.flip(-1), centre.flip(-2), centre.flip(-1, -2)])
    for augment in flips.values():  # all four flips turn up, and nothing else
        assert augment(copies).unique(dim=0).equal(ways.unique(dim=0))
    ramp = torch.arange(152.0).expand(64, 3, 152, 152)
    for augment in noisy.values():  # each sample has its own corner, and noise of the same strength
        result = augment(ramp.contiguous())
        assert len(result.mean((1, 2, 3)).round().unique()) > 10
        assert abs(result.std(2).mean() - 0.1) < 0.005
    flips["one plain copy"] = lambda x: crop(x).contiguous()
    noisy["torch.randn alone"] = lambda x: torch.randn(256, 3, 96, 96)
    results = {}
    for title, rivals in [("Two flips and a crop", flips), ("A random crop and noise", noisy)]:
        calls = {name: lambda augment=augment: augment(images) for name, augment in rivals.items()}
        results |= race(f"{title}, 256 galaxies, CPU", calls, 15)
    return results
