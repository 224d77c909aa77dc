"""An epoch on one rank and on two, with a thread each. Start-up is not counted."""

import json
import time
from contextlib import nullcontext
from copy import deepcopy
from pathlib import Path

import torch
from accelerate import Accelerator
from torch import nn

import feedlab
from bench_fashion import as_arrays
from harness import Report, report


def networks() -> dict[str, tuple[nn.Module, int]]:
    """Each model with its batch size on a rank."""
    convolutions = [nn.Conv2d(1, 16, 3), nn.ReLU(), nn.Conv2d(16, 32, 3, 2), nn.ReLU()]
    return {
        "a small CNN, batches of 128": (
            nn.Sequential(*convolutions, nn.Flatten(), nn.Linear(32 * 12 * 12, 10)),
            128,
        ),
        "the same CNN, batches of 512": (
            nn.Sequential(*deepcopy(convolutions), nn.Flatten(), nn.Linear(32 * 12 * 12, 10)),
            512,
        ),
        "lesson 08's MLP, batches of 32": (
            nn.Sequential(nn.Flatten(), nn.Linear(784, 50), nn.ReLU(), nn.Linear(50, 10)),
            32,
        ),
    }


def train() -> None:
    torch.set_num_threads(1)
    accelerator, seconds = Accelerator(cpu=True), {}
    with accelerator.main_process_first():
        stored = as_arrays(feedlab.load("fashion")["train"]).add_column("id", range(10_000))
    for name, (network, batch_size) in networks().items():
        model, optimizer, loader = accelerator.prepare(
            network,
            torch.optim.SGD(network.parameters(), lr=0.05),
            feedlab.batch_loader(stored, batch_size, shuffle=True),
        )
        ids = torch.cat([accelerator.gather_for_metrics(batch["id"]) for batch in loader])
        assert ids.sort().values.equal(torch.arange(10_000))
        # Without the exchange of gradients, the ranks show what two busy cores can give at best.
        for key, exchange in [(name, True), (name, True), (f"{name}, apart", False)]:
            accelerator.wait_for_everyone()
            start = time.perf_counter()
            with nullcontext() if exchange else accelerator.no_sync(model):
                for batch in loader:
                    optimizer.zero_grad()
                    logits = model(batch["pixels"][:, None] / 255)
                    accelerator.backward(nn.functional.cross_entropy(logits, batch["label"]))
                    optimizer.step()
            accelerator.wait_for_everyone()
            seconds[key] = time.perf_counter() - start  # the second epoch replaces the warm-up
    print(json.dumps(seconds))
    accelerator.end_training()


def measure(scratch: Path) -> Report:
    launches: dict[int, list[dict[str, float]]] = {1: [], 2: []}
    for ranks in [1, 2] * 3:
        output = feedlab.torchrun(__file__, nproc_per_node=ranks).outputs[0]
        launches[ranks].append(json.loads(output.splitlines()[-1]))
    results = {}
    for name in networks():
        runs = {
            f"{ranks} rank(s)": tuple(one[name] for one in made) for ranks, made in launches.items()
        }
        runs["2, exchanging nothing"] = tuple(one[f"{name}, apart"] for one in launches[2])
        results |= report(f"An epoch of 10,000 rows, {name}", runs)
    return results


if __name__ == "__main__":
    train()
