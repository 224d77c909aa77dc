"""Augmentation of a whole batch on any device, with separate random numbers for each sample."""

import torch


def random_flip(images: torch.Tensor, dim: int, p: float = 0.5) -> torch.Tensor:
    """Flip each image along `dim`, with probability `p`."""
    flipped = torch.rand(len(images), 1, 1, 1, device=images.device) < p
    return torch.where(flipped, images.flip(dim), images)


def flips(images: torch.Tensor, p: float = 0.5) -> torch.Tensor:
    """Flip each image at random from left to right, and from top to bottom."""
    return random_flip(random_flip(images, -1, p), -2, p)


def random_crop(images: torch.Tensor, size: int) -> torch.Tensor:
    """A square from each image, at a random position."""
    windows, count = images.unfold(2, size, 1).unfold(3, size, 1), len(images)
    top = torch.randint(windows.shape[2], (count,), device=images.device)
    left = torch.randint(windows.shape[3], (count,), device=images.device)
    return windows[torch.arange(count, device=images.device), :, top, left]


def add_noise(batch: torch.Tensor, strength: float) -> torch.Tensor:
    """Add Gaussian noise, whose standard deviation is `strength`, to a batch of floats."""
    return batch + strength * torch.randn_like(batch)
