"""Real ranks, and the commands that start the same ones from a terminal."""

import itertools
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import nullcontext
from types import SimpleNamespace

import psutil
import pytest

from feedlab import torchrun
from feedlab.base.paths import cache_dir
from feedlab.base.scratch import sweep
from feedlab.kernel import ranks
from feedlab.kernel.rank_commands import Job
from feedlab.kernel.rank_output import CUT, KEPT_BYTES, SHOWN_BYTES, Launch, printed
from feedlab.measuring.sharding import plan_shards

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
import os, pathlib, subprocess, sys, time
subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)", sys.argv[1]])
pathlib.Path(sys.argv[1], os.environ["RANK"] + ".started").touch()
time.sleep(600)
"""
WHO = """
import json, os, sys
names = "RANK WORLD_SIZE LOCAL_RANK LOCAL_WORLD_SIZE GROUP_RANK GROUP_WORLD_SIZE MASTER_ADDR"
found = [[os.environ[name] for name in names.split()], sys.argv, os.getcwd(), sys.path[0]]
os.write(1, json.dumps(found).encode() + b"\\n")
"""
AWKWARD = 'it\'s a "folder" é $HOME [1]; ’x’'
posix = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX signals or a POSIX shell")
slow = pytest.mark.slow


def written(folder, code):
    (folder / "script.py").write_text(code, encoding="utf-8")
    return folder / "script.py"


@pytest.fixture(scope="module", params=[2, 3])
def reports(request, tmp_path_factory):
    script = tmp_path_factory.mktemp("a folder é") / "report.py"
    script.write_text(
        "from feedlab.recipes import OnDevice\nimport torch\n" + REPORT, encoding="utf-8"
    )
    launch = torchrun(script, json.dumps(CASES), nproc_per_node=request.param)
    return [json.loads(output.splitlines()[-1]) for output in launch.outputs]


@slow
def test_the_shard_map_agrees_with_real_ranks(reports):
    for number, case in enumerate(CASES):
        real = [report["cases"][number] for report in reports]
        assert plan_shards(ranks=len(reports), **case).batches == real, case


@slow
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


@slow
def test_diagnose_runs_on_every_rank_and_sees_sharding_twice(reports):
    assert [report["faults"] for report in reports] == [[[], ["sharded-twice"]]] * len(reports)


@slow
def test_no_two_ranks_or_epochs_share_an_augmentation(reports):
    draws = [
        x for report in reports for epoch in report["epochs"] for _, xs, _ in epoch for x in xs
    ]
    assert len(set(draws)) == len(draws) == 48


@slow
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


@slow
@posix
@pytest.mark.parametrize(("ending", "nodes"), [("SIGINT", 1), ("SIGINT", 2), ("SIGKILL", 1)])
def test_an_interrupted_or_killed_kernel_leaves_no_process_or_folder(tmp_path, ending, nodes):
    cell = (
        "import feedlab, signal, sys; signal.signal(signal.SIGINT, signal.default_int_handler); "
        f"feedlab.torchrun(*sys.argv[1:], nnodes={nodes}, nproc_per_node={2 // nodes})"
    )
    command = [sys.executable, "-c", cell, written(tmp_path, SLEEP), tmp_path]
    with subprocess.Popen(command) as kernel:
        assert eventually(lambda: len(list(tmp_path.glob("*.started"))) == 2)
        assert len(running(tmp_path)) == 1 + 2 + 2  # the kernel, the ranks and a child of each
        assert list(cache_dir().glob("ranks-*"))
        kernel.send_signal(getattr(signal, ending))
    assert eventually(lambda: not running(tmp_path))
    sweep(cache_dir())
    assert not list(cache_dir().glob("ranks-*"))


@slow
def test_a_failure_names_the_first_rank_to_fail_and_keeps_what_all_printed(tmp_path):
    code = (
        "import atexit, time, torch.distributed as ranks\n"
        "ranks.init_process_group('gloo')\n"
        "print('hello from', ranks.get_rank())\n"
        "ranks.barrier()\n"
        "atexit.register(time.sleep, 600)\n"  # so the rank that fails second is the first to end
        "atexit.register(ranks.destroy_process_group)\n"
        "1 / (ranks.get_rank() == 0)\n"
        "atexit.unregister(time.sleep)\n"
        "ranks.barrier()\n"
    )
    with pytest.raises(RuntimeError, match=r"(?s)^Rank 1 failed.*line 7.*ZeroDivision") as raised:
        torchrun(written(tmp_path, code), nnodes=2, nproc_per_node=1)
    assert str(raised.value).endswith("rank 0 | hello from 0\n\nrank 1 | hello from 1")
    assert "runpy" not in str(raised.value)
    assert eventually(lambda: not running(tmp_path))


@pytest.mark.parametrize(
    ("ending", "message"),
    [
        ("sys.exit(3)", "with exit code 3"),
        ("sys.exit('no such file')", "no such file"),
        ("os._exit(4)", "with exit code 4"),
        pytest.param("os.kill(os.getpid(), 9)", "signal 9.*memory runs out", marks=posix),
    ],
)
def test_a_rank_that_ends_without_a_traceback_is_named(tmp_path, ending, message):
    code = f"import os, sys, time\nif os.environ['RANK'] == '0': time.sleep(600)\nprint('so far')\n{ending}"
    with pytest.raises(RuntimeError, match=rf"(?s)^Rank 1 failed.*{message}.*rank 1 \| so far"):
        torchrun(written(tmp_path, code))


@slow
def test_a_flood_of_output_is_cut_and_says_so(tmp_path):
    code = "print('\\n'.join(f'line {n:06}' for n in range(200_000)))"
    launch = torchrun(written(tmp_path, code), nproc_per_node=1)
    (output,) = launch.outputs
    assert len(output) < KEPT_BYTES + 100
    assert len(repr(launch)) < 2 * SHOWN_BYTES
    for text in (output, repr(launch)):
        assert text.index("line 000000") < text.index(CUT) < text.index("line 199999")


def test_only_the_display_of_a_long_output_is_shortened(tmp_path):
    text = "first\n" + "é" * SHOWN_BYTES + "\n10%\r100%\n"
    (tmp_path / "0.out").write_bytes(text.encode())
    assert printed(tmp_path, "out", 1) == [text]
    lines = repr(Launch(["run"], ["", text])).splitlines()
    assert lines[:3] == ["$ run", "", "rank 1 | first"]
    assert lines[4::2] == [f"rank 1 | {CUT}", "rank 1 | 100%"]
    assert len("".join(lines).encode()) < SHOWN_BYTES + 200


@slow
def test_printing_for_ever_is_stopped_before_the_disk_is_full(tmp_path, monkeypatch):
    monkeypatch.setattr(ranks, "MOST_LOG_BYTES", 10_000)
    code = "import time\nwhile True: print('x' * 999); time.sleep(0.01)"
    with pytest.raises(RuntimeError, match="Print less") as raised:
        torchrun(written(tmp_path, code))
    assert len(str(raised.value)) < 50_000


@slow
def test_too_few_gpus_are_hidden_from_the_ranks(tmp_path, monkeypatch):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 1)
    code = "import os; print(os.environ['CUDA_VISIBLE_DEVICES'], end='')"
    launch = torchrun(written(tmp_path, code), nproc_per_node=2)
    assert launch.outputs == ["-1", "-1"]
    assert "CUDA_VISIBLE_DEVICES=" in launch.commands[0]


@slow
@pytest.mark.skipif(sys.platform != "linux", reason="lists a process's sockets")
def test_ranks_listen_on_loopback_only(tmp_path):
    code = (
        "import psutil, torch.distributed as ranks\n"
        "ranks.init_process_group('gloo')\n"
        "print(*{c.laddr.ip for c in psutil.Process().net_connections() if c.status == 'LISTEN'})\n"
        "ranks.barrier()\n"
    )
    assert torchrun(written(tmp_path, code)).outputs == ["127.0.0.1\n"] * 2


def printed_from_elsewhere(commands, shell):
    """Each command in a terminal of its own, in another folder and with the system's own PATH."""
    options = {
        "cwd": "/",
        "env": os.environ | {"PATH": os.defpath},
        "stdout": subprocess.PIPE,
        "text": True,
    }
    terminals = [subprocess.Popen([shell, "-c", command], **options) for command in commands]
    texts = [terminal.communicate(timeout=600)[0] for terminal in terminals]
    assert [terminal.returncode for terminal in terminals] == [0] * len(commands)
    return sorted("".join(texts).splitlines(keepends=True))


@pytest.fixture
def awkward(tmp_path, monkeypatch):
    """A script and its arguments, as a notebook in a folder with an awkward name gives them."""
    (tmp_path / AWKWARD / "results").mkdir(parents=True)
    written(tmp_path / AWKWARD / "results", WHO)
    monkeypatch.chdir(tmp_path / AWKWARD)
    return ["results/script.py", "results/data", AWKWARD, "2"]


@slow
@posix
@pytest.mark.parametrize(("nodes", "more"), [(1, []), (2, ["--n", ""])])
def test_the_printed_commands_run_the_real_torchrun_with_the_same_result(awkward, nodes, more):
    launch = torchrun(*awkward, *more, nnodes=nodes)
    commands = [line[2:] for line in repr(launch).splitlines() if line.startswith("$ ")]
    assert json.loads(launch.outputs[-1])[1][1:] == [*awkward[1:], *more]
    assert printed_from_elsewhere(commands, "/bin/sh") == launch.outputs


@slow
@posix
@pytest.mark.skipif(not shutil.which("pwsh"), reason="needs PowerShell")
def test_the_commands_for_windows_give_the_same_result_in_powershell(awkward):
    outputs = torchrun(*awkward).outputs
    job = Job(json.loads(outputs[0])[1], nproc_per_node=2, nnodes=1, port=1, hide_gpus=False)
    assert printed_from_elsewhere(job.powershell_commands(), shutil.which("pwsh")) == outputs


class Clock:
    """Time that leaps a minute whenever the ranks' work has been looked at."""

    def __init__(self):
        self.now = 0

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += 60


@pytest.mark.parametrize(
    ("share", "size", "ends"), [(0.1, 0, True), (0.003, 1, True), (0.003, 0, False)]
)
def test_ranks_may_compute_or_print_for_hours_but_not_idle(
    tmp_path, monkeypatch, share, size, ends
):
    clock = Clock()
    monkeypatch.setattr(ranks, "time", clock)

    def poll():
        (tmp_path / "0.out").write_text("x" * size * clock.now)
        return 0 if clock.now > 36_000 else None

    monkeypatch.setattr(ranks, "_cpu_seconds", lambda _: {"rank": share * clock.now})
    monkeypatch.setattr(ranks, "_stop", lambda *_: "")
    with nullcontext() if ends else pytest.raises(TimeoutError):
        ranks._wait([SimpleNamespace(poll=poll)], {}, tmp_path, None)
    assert clock.now == (36_060 if ends else 360)


@slow
def test_the_work_of_a_ranks_workers_counts_as_its_own(tmp_path):
    work = "import time\nwhile time.process_time() < 1: pass\ntime.sleep(600)"
    code = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {work!r}, __file__])"
    rank = psutil.Popen([sys.executable, written(tmp_path, code)])
    try:
        assert eventually(
            lambda: any(
                used > 0.9 for who, used in ranks._cpu_seconds([rank]).items() if who != rank
            )
        )
    finally:
        ranks._kill([rank], {})
    assert eventually(lambda: not running(tmp_path))


@slow
@posix
def test_a_hang_is_ended_by_default_with_each_ranks_line(tmp_path, monkeypatch):
    monkeypatch.setattr(ranks, "HANG_SECONDS", 5)
    monkeypatch.setattr(ranks, "ANSWER_SECONDS", 90)
    code = (
        "import time, torch.distributed as ranks\n"
        "ranks.init_process_group('gloo'); print('met')\n"
        "if ranks.get_rank() == 0: ranks.barrier()\n"
        "time.sleep(600)\n"
    )
    with pytest.raises(TimeoutError, match="none had computed or printed") as raised:
        torchrun(written(tmp_path, code))
    assert re.search(r'rank 0 \| +File ".*script.py", line 3 ', str(raised.value))
    assert re.search(r'rank 1 \| +File ".*script.py", line 4 ', str(raised.value))
    assert "rank 1 | met" in str(raised.value)
    assert eventually(lambda: not running(tmp_path))


def test_a_timeout_and_a_missing_script_are_explained(tmp_path):
    with pytest.raises(FileNotFoundError, match="Run the cell that writes it"):
        torchrun(tmp_path / "script.py")
    with pytest.raises(TimeoutError, match="larger timeout"):
        torchrun(written(tmp_path, SLEEP), tmp_path, timeout=0.5)
    assert eventually(lambda: not running(tmp_path))
