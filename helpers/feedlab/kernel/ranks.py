"""Run a script under torchrun from a notebook, and leave no process behind."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import torch

from feedlab.base.paths import cache_dir


@dataclass(frozen=True, repr=False)
class Launch:
    """The commands that do the same in a terminal, and what each rank printed."""

    commands: list[str]
    outputs: list[str]

    def __repr__(self) -> str:
        lines = [f"$ {command}" for command in self.commands]
        for rank, output in enumerate(self.outputs):
            if output.strip():
                lines += ["", *(f"rank {rank} | {line}" for line in output.splitlines())]
        return "\n".join(lines)


def torchrun(
    script: str | os.PathLike[str],
    *arguments: object,
    nproc_per_node: int = 2,
    nnodes: int = 1,
    timeout: float = 300,
) -> Launch:
    """Run `script` on `nnodes` × `nproc_per_node` ranks, all on this machine, and wait for them."""
    path = Path(script).resolve()
    if not path.is_file():
        raise FileNotFoundError(f"There is no script {path}. Run the cell that writes it first.")
    if nproc_per_node < 1 or nnodes < 1:
        raise ValueError("nproc_per_node and nnodes must be 1 or more.")
    meeting = ["--master-addr=127.0.0.1", f"--master-port={_free_port()}"]
    nodes = [
        [f"--nproc-per-node={nproc_per_node}"]
        + ([f"--nnodes={nnodes}", f"--node-rank={node}", *meeting] if nnodes > 1 else [])
        for node in range(nnodes)
    ]
    words = [str(argument) for argument in arguments]
    # Ranks cannot share a GPU, and those on the CPU crash at a barrier if they can see too few.
    gpus = torch.cuda.device_count()
    hide_gpus = gpus > 0 and (gpus < nproc_per_node or nnodes > 1)
    with tempfile.TemporaryDirectory(prefix="ranks-", dir=cache_dir()) as folder:
        logs = Path(folder)
        entry = ["-m", "feedlab.kernel.rank_entry", folder, str(os.getpid()), str(path), *words]
        commands = [[*node, *(meeting if nnodes == 1 else []), *entry] for node in nodes]
        _run_to_the_end(commands, _environment(hide_gpus=hide_gpus), logs, timeout)
        outputs = [_read(logs / f"{rank}.out") for rank in range(nnodes * nproc_per_node)]
    launcher = "CUDA_VISIBLE_DEVICES=-1 torchrun" if hide_gpus else "torchrun"
    return Launch([" ".join([launcher, *node, path.name, *words]) for node in nodes], outputs)


def _run_to_the_end(
    commands: list[list[str]], environment: dict[str, str], logs: Path, timeout: float
) -> None:
    launchers: list[subprocess.Popen[bytes]] = []
    deadline = time.monotonic() + timeout
    try:
        with (logs / "torchrun.log").open("ab") as log:
            for command in commands:
                launcher = subprocess.Popen(
                    [sys.executable, "-m", "torch.distributed.run", *command],
                    env=environment,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,  # an interrupt reaches us alone, and we clean up
                )
                launchers.append(launcher)
        while (codes := {launcher.poll() for launcher in launchers}) != {0}:
            if codes - {0, None}:
                raise RuntimeError(_describe_failure(logs))
            if time.monotonic() > deadline:
                raise TimeoutError(
                    f"The ranks were stopped after {timeout:g} s. Ranks hang when one of them "
                    "skips a gather or a step that the others wait for. If they were only slow, "
                    "pass a larger timeout."
                )
            time.sleep(0.1)
    finally:
        for launcher in launchers:
            _kill_with_descendants(launcher)


def _environment(*, hide_gpus: bool) -> dict[str, str]:
    environment = {"OMP_NUM_THREADS": "1", **os.environ, "PYTHONIOENCODING": "utf-8"}
    if hide_gpus:
        environment["CUDA_VISIBLE_DEVICES"] = "-1"
    if loopback := {"linux": "lo", "darwin": "lo0"}.get(sys.platform):
        environment.setdefault("GLOO_SOCKET_IFNAME", loopback)
    else:
        environment.setdefault("USE_LIBUV", "0")  # Windows builds of torch lack libuv
    return environment


def _kill_with_descendants(launcher: subprocess.Popen[bytes]) -> None:
    if launcher.poll() is not None:
        return
    family = []
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(launcher.pid)
        parent.suspend()  # so that it cannot start a rank between the listing and the kill
        family = parent.children(recursive=True)
    for process in family:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    launcher.kill()
    launcher.wait()


def _describe_failure(logs: Path) -> str:
    # The first rank to fail is the cause; the others fail because it is gone.
    for log in sorted(logs.glob("*.err"), key=lambda path: path.stat().st_mtime_ns):
        if "Error" in (text := _read(log)) or "Traceback" in text:
            return f"Rank {log.stem} failed:\n{text[-3000:]}"
    printed = "".join(_read(log) for log in sorted(logs.glob("*.err")))
    return f"torchrun failed:\n{printed[-1000:]}{_read(logs / 'torchrun.log')[-2000:]}"


def _read(log: Path) -> str:
    return log.read_text(encoding="utf-8", errors="replace")


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
