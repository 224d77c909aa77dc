"""A dataset that spawned workers can import, whose samples show their random draws."""

import random

import numpy as np
import torch


class Draws:
    def __init__(self, count=22):
        self.count, self.read = count, []

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        self.read.append(index)
        return {"id": index, "x": torch.tensor([random.random(), np.random.rand(), torch.rand(())])}
