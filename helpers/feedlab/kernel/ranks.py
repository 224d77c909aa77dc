"""Start ranks from a notebook as torchrun would, and leave no process behind.

They are started directly, because torchrun itself does not start on Windows.
"""

import os
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import torch

from feedlab.base.scratch import scratch_folder
from feedlab.kernel import rank_entry
from feedlab.kernel.rank_commands import LOOPBACK, Job
from feedlab.kernel.rank_output import Launch, describe_failure, printed, with_output

HANG_SECONDS = 300  # far longer than a healthy job goes without computing or printing
IDLE_SHARE = 0.02  # of a core: several times what a rank uses while it waits for another
ANSWER_SECONDS = 5  # for ranks to say where they are, even on a busy machine
MOST_LOG_BYTES = 10**9  # a loop that prints for ever must not fill the disk

CpuSeconds = dict[psutil.Process, float]


def torchrun(
    script: str | os.PathLike[str],
    *arguments: object,
    nproc_per_node: int = 2,
    nnodes: int = 1,
    timeout: float | None = None,
) -> Launch:
    """Run `script` on `nnodes` × `nproc_per_node` ranks, all on this machine, and wait for them.

    They may work for any length of time, and are stopped if none has computed or printed for five
    minutes. A `timeout` replaces that rule with a limit, in seconds, on the whole run. Of a rank
    that prints more than a megabyte, `.outputs` keeps the start and the end.
    """
    path = Path(script).resolve()
    if not path.is_file():
        raise FileNotFoundError(f"There is no script {path}. Run the cell that writes it first.")
    if nproc_per_node < 1 or nnodes < 1:
        raise ValueError("nproc_per_node and nnodes must be 1 or more.")
    # Ranks cannot share a GPU, and those on the CPU crash at a barrier if they can see too few.
    # On GPUs they talk through NCCL, which does not exist for Windows.
    gpus, on_windows = torch.cuda.device_count(), sys.platform == "win32"
    hide_gpus = gpus > 0 and (gpus < nproc_per_node or nnodes > 1 or on_windows)
    with socket.create_server((LOOPBACK, 0)) as probe:
        free_port = probe.getsockname()[1]
    job = Job([str(path), *map(str, arguments)], nproc_per_node, nnodes, free_port, hide_gpus)
    with scratch_folder("ranks") as logs:
        (logs / rank_entry.FAILED).touch()
        ranks: list[psutil.Popen] = []
        family: CpuSeconds = {}  # keeps a worker whose rank is gone
        try:
            for rank in job.ranks:
                ranks.append(_start(job, rank, logs))
            _wait(ranks, family, logs, timeout)
        finally:
            _kill(ranks, family)
        outputs = printed(logs, "out", len(ranks))
    return Launch(job.powershell_commands() if on_windows else job.shell_commands(), outputs)


def _start(job: Job, rank: int, logs: Path) -> psutil.Popen:
    # PyTorch for Windows is built without libuv. Doing without it everywhere leaves one way.
    environment = {"OMP_NUM_THREADS": "1", **os.environ}
    environment |= {"PYTHONIOENCODING": "utf-8", "USE_LIBUV": "0", **job.variables(rank)}
    if loopback := {"linux": "lo", "darwin": "lo0"}.get(sys.platform):
        environment.setdefault("GLOO_SOCKET_IFNAME", loopback)
    # -u, so that a rank that is killed has lost nothing that it printed.
    entry = [sys.executable, "-u", "-P", rank_entry.__file__, str(logs), str(os.getpid())]
    with (logs / f"{rank}.out").open("wb") as out, (logs / f"{rank}.err").open("wb") as err:
        return psutil.Popen(
            [*entry, *job.words],
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=out,
            stderr=err,
            start_new_session=True,  # an interrupt reaches us alone, and we clean up
        )


def _wait(ranks: list[psutil.Popen], family: CpuSeconds, logs: Path, timeout: float | None) -> None:
    """Return when all have succeeded, and raise as soon as that cannot be expected."""
    started = active_at = time.monotonic()
    idle_cpu = IDLE_SHARE * HANG_SECONDS * len(ranks)
    cpu_then, size_then = 0.0, 0
    while set(codes := [rank.poll() for rank in ranks]) != {0}:
        if any(codes):
            raise RuntimeError(describe_failure(logs, codes))
        family |= _cpu_seconds(ranks)
        now, cpu = time.monotonic(), sum(family.values())
        size = sum(log.stat().st_size for log in logs.iterdir())
        if cpu > cpu_then + idle_cpu or size > size_then:
            active_at, cpu_then, size_then = now, cpu, size
        if size > MOST_LOG_BYTES:
            reason = f"when they had printed {size:,} bytes. Print less, or write to a file."
            raise RuntimeError(_stop(ranks, logs, reason))
        if timeout is not None and now - started > timeout:
            reason = f"after {timeout:g} s. If they were only slow, pass a larger timeout."
            raise TimeoutError(_stop(ranks, logs, reason))
        if timeout is None and now - active_at > HANG_SECONDS:
            reason = (
                f"because none had computed or printed for {HANG_SECONDS:g} s. Ranks hang when "
                "one skips a gather or a step that the others wait for. If they were waiting "
                "for something else, such as a download, pass a timeout for the whole run."
            )
            raise TimeoutError(_stop(ranks, logs, reason))
        time.sleep(rank_entry.POLL_SECONDS)


def _cpu_seconds(ranks: list[psutil.Popen]) -> CpuSeconds:
    """Of the living ranks and all that they have started, each with its ended children."""
    used = {}
    for rank in ranks:
        with suppress(psutil.Error):
            for member in [rank, *rank.children(recursive=True)]:
                with suppress(psutil.Error):
                    used[member] = sum(member.cpu_times()[:4])  # the fifth is time spent waiting
    return used


def _stop(ranks: list[psutil.Popen], logs: Path, reason: str) -> str:
    """Returns what the ranks printed. As it ends, each adds the line that it had reached."""
    for rank in ranks:
        with suppress(psutil.Error):
            rank.terminate()
    psutil.wait_procs(ranks, ANSWER_SECONDS)
    streams = [printed(logs, stream, len(ranks)) for stream in ("out", "err")]
    return with_output(f"The ranks were stopped {reason}", *streams)


def _kill(ranks: list[psutil.Popen], family: CpuSeconds) -> None:
    for rank in ranks:
        with suppress(psutil.Error):
            rank.suspend()  # so that it cannot start a worker between the list and the kill
    for member in {*ranks, *family, *_cpu_seconds(ranks)}:
        with suppress(psutil.Error):
            member.kill()
    for rank in ranks:
        rank.wait()
