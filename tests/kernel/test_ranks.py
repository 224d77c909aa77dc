"""Real ranks under torchrun."""

import itertools
import json
import signal
import subprocess
import sys
import time

import psutil
import pytest

from feedlab import torchrun
from feedlab.measuring.sharding import plan_shards
from lessons import recipe_source

SWITCHES = ["split_batches", "even_batches", "drop_last", "distributed_sampler"]
CASES = [
    {"samples": samples, "batch_size": 6, **dict(zip(SWITCHES, ticks, strict=True))}
    for samples in (2, 13, 25, 36)
    for ticks in itertools.product([False, True], repeat=4)
]
REPORT = """
import json, sys
from accelerate import Accelerator
from datasets import Dataset
from torch.utils.data import DataLoader, DistributedSampler
from feedlab import batch_loader, diagnose

accelerator = Accelerator(cpu=True)
rank, ranks = accelerator.process_index, accelerator.num_processes
report = {"cases": []}
for case in json.loads(sys.argv[1]):
    ids = range(case["samples"])
    sampler = DistributedSampler(ids, ranks, rank, False) if case["distributed_sampler"] else None
    accelerator.dataloader_config.split_batches = case["split_batches"]
    accelerator.even_batches = case["even_batches"]
    loader = DataLoader(ids, case["batch_size"], sampler=sampler, drop_last=case["drop_last"])
    report["cases"].append([batch.tolist() for batch in accelerator.prepare(loader)])

accelerator.dataloader_config.split_batches, accelerator.even_batches = False, True
rows = Dataset.from_dict({"id": range(21), "x": [0.0] * 21})
loader = accelerator.prepare(batch_loader(rows, 4, shuffle=True))
wrapped = OnDevice(loader, accelerator.device, {"x": torch.rand_like}, seed=rank)
twice = DataLoader(range(99), 4, sampler=DistributedSampler(range(99), ranks, rank))
examined = [diagnose(one, seconds=60) for one in (wrapped, accelerator.prepare(twice))]
report["faults"] = [[fault.code for fault in found.faults] for found in examined]
report["epochs"] = [
    [(b["id"].tolist(), b["x"].tolist(), accelerator.gather_for_metrics(b["id"]).tolist()) for b in wrapped]
    for _ in range(2)
]
print(json.dumps(report))
accelerator.end_training()
"""
SLEEP = """
import os, pathlib, sys, time
pathlib.Path(sys.argv[1], os.environ["RANK"] + ".started").touch()
time.sleep(120)
"""


@pytest.fixture(scope="module", params=[2, 3])
def reports(request, tmp_path_factory):
    script = tmp_path_factory.mktemp("a folder é") / "report.py"
    script.write_text(recipe_source("07") + REPORT, encoding="utf-8")
    launch = torchrun(script, json.dumps(CASES), nproc_per_node=request.param)
    return [json.loads(output.splitlines()[-1]) for output in launch.outputs]


def test_the_shard_map_agrees_with_real_ranks(reports):
    for number, case in enumerate(CASES):
        real = [report["cases"][number] for report in reports]
        assert plan_shards(ranks=len(reports), **case).batches == real, case


def test_the_wrapper_over_a_prepared_batch_loader_delivers_every_id(reports):
    orders = []
    for epoch in range(2):
        steps = [report["epochs"][epoch] for report in reports]
        delivered = [i for rank in steps for ids, _, _ in rank for i in ids]
        gathered = [i for _, _, ids in steps[0] for i in ids]
        assert (set(delivered), len(delivered)) == (set(range(21)), 24)
        assert sorted(gathered) == list(range(21))
        orders.append(gathered)
    assert orders[0] != orders[1]


def test_diagnose_runs_on_every_rank_and_sees_sharding_twice(reports):
    assert [report["faults"] for report in reports] == [[[], ["sharded-twice"]]] * len(reports)


def test_no_two_ranks_or_epochs_share_an_augmentation(reports):
    draws = [
        x for report in reports for epoch in report["epochs"] for _, xs, _ in epoch for x in xs
    ]
    assert len(set(draws)) == len(draws) == 48


def test_an_abort_while_python_shuts_down_does_not_fail_a_finished_rank(tmp_path):
    (tmp_path / "script.py").write_text(
        "import atexit, os, sys\n"
        "class Thread:\n"
        "    def __del__(self, abort=os.abort): abort()\n"
        "sys.late, unclosed = Thread(), open(sys.argv[1], 'w')\n"
        "unclosed.write('kept')\n"
        "atexit.register(print, 'handled')\n"
    )
    launch = torchrun(tmp_path / "script.py", tmp_path / "out", nproc_per_node=1)
    assert (launch.outputs[0].strip(), (tmp_path / "out").read_text()) == ("handled", "kept")


def running(marker):
    found = psutil.process_iter(["cmdline"])
    return [p for p in found if any(str(marker) in word for word in p.info["cmdline"] or [])]


def eventually(condition):
    deadline = time.monotonic() + 90
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.1)
    return condition()


@pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX signals")
@pytest.mark.parametrize(("ending", "nodes"), [("SIGINT", 1), ("SIGINT", 2), ("SIGKILL", 1)])
def test_an_interrupted_or_killed_kernel_leaves_no_process(tmp_path, ending, nodes):
    (tmp_path / "sleep.py").write_text(SLEEP)
    cell = (
        "import feedlab, signal, sys; signal.signal(signal.SIGINT, signal.default_int_handler); "
        f"feedlab.torchrun(*sys.argv[1:], nnodes={nodes}, nproc_per_node={2 // nodes})"
    )
    with subprocess.Popen([sys.executable, "-c", cell, tmp_path / "sleep.py", tmp_path]) as kernel:
        assert eventually(lambda: len(list(tmp_path.glob("*.started"))) == 2)
        assert len(running(tmp_path)) == 1 + nodes + 2
        kernel.send_signal(getattr(signal, ending))
    assert eventually(lambda: not running(tmp_path))


def test_a_failure_shows_the_ranks_own_error_and_stops_the_others(tmp_path):
    script = tmp_path / "fail.py"
    script.write_text("import os, time\n1 / (os.environ['RANK'] == '0')\ntime.sleep(120)")
    with pytest.raises(RuntimeError, match=r"(?s)Rank 1 failed.*ZeroDivisionError"):
        torchrun(script, nnodes=2, nproc_per_node=1)
    assert eventually(lambda: not running(tmp_path))


def test_too_few_gpus_are_hidden_from_the_ranks(tmp_path, monkeypatch):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 1)
    (tmp_path / "see.py").write_text("import os; print(os.environ['CUDA_VISIBLE_DEVICES'], end='')")
    launch = torchrun(tmp_path / "see.py", nproc_per_node=2)
    assert launch.outputs == ["-1", "-1"]
    assert launch.commands == ["CUDA_VISIBLE_DEVICES=-1 torchrun --nproc-per-node=2 see.py"]


def test_a_hang_and_a_missing_script_are_explained(tmp_path):
    with pytest.raises(FileNotFoundError, match="Run the cell that writes it"):
        torchrun(tmp_path / "sleep.py")
    (tmp_path / "sleep.py").write_text(SLEEP)
    with pytest.raises(TimeoutError, match="larger timeout"):
        torchrun(tmp_path / "sleep.py", tmp_path, timeout=0.5)
    assert eventually(lambda: not running(tmp_path))
