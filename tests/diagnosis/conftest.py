import random

import numpy as np
import pytest
import torch


@pytest.fixture(autouse=True)
def seeded():
    for seed in (random.seed, np.random.seed, torch.manual_seed):
        seed(0)
