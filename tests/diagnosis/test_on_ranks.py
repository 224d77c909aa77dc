"""Under torchrun, `diagnose` compares what the ranks get. This file is also the ranks' script."""

import json
import random
import sys

import pytest
import torch
from torch.utils.data import DataLoader, DistributedSampler, IterableDataset, WeightedRandomSampler

from feedlab import diagnose, recipes, torchrun

ROWS = torch.arange(65.0)[:, None] + torch.linspace(0, 1, 300)


class Stream(IterableDataset):
    def __init__(self, seed, rank):
        self.seed, self.rank = seed, rank

    def __iter__(self):
        return iter(ROWS[random.Random(self.seed).sample(range(65), 65)[self.rank :: 2]])


def loaders(rank):
    def indexed(sampler, rows=ROWS):
        return DataLoader(rows, 4, sampler=sampler)

    return {
        "fault: a stream with a seed for each rank": DataLoader(Stream(rank, rank), 4),
        "fault: a sampler with a seed for each rank": indexed(DistributedSampler(ROWS, seed=rank)),
        "advice: never sharded": DataLoader(ROWS, 4, shuffle=True),
        "none: a stream with one seed": DataLoader(Stream(0, rank), 4),
        "none: a sampler that pads": indexed(DistributedSampler(ROWS)),
        "none: each rank holds its own rows": indexed(None, ROWS[rank:64:2]),
        "none: draws by weight": indexed(WeightedRandomSampler([1] * 65, 64)),
        "none: the recipe": recipes.resumable_loader(ROWS, 4),
    }


@pytest.mark.slow
def test_overlapping_shares_are_found_and_healthy_ones_pass(tmp_path):
    torchrun(__file__, tmp_path / "found.json", nproc_per_node=2)
    found = json.loads((tmp_path / "found.json").read_text())
    assert len(found) == 8
    assert found == {name: name.partition(":")[0] for name in found}


if __name__ == "__main__":
    torch.distributed.init_process_group("gloo")
    torch.manual_seed(rank := torch.distributed.get_rank())
    verdicts = {}
    for name, loader in loaders(rank).items():
        result = diagnose(loader, training=True, seconds=600)
        kinds = {"fault": result.faults, "advice": result.advice}
        told = (kind for kind in kinds if "ranks-overlap" in [one.code for one in kinds[kind]])
        verdicts[name] = next(told, "none")
    if rank == 0:
        with open(sys.argv[1], "w") as file:  # noqa: PTH123
            json.dump(verdicts, file)
    torch.distributed.destroy_process_group()
