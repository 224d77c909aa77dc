"""Start ranks from a notebook as torchrun would, and leave no process behind.

They are started directly, because torchrun itself does not start on Windows.
"""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import torch

from feedlab.base.scratch import scratch_folder
from feedlab.kernel import rank_entry
from feedlab.kernel.rank_commands import LOOPBACK, Job
from feedlab.kernel.rank_output import by_rank, read_log, shortened

POLL_SECONDS = 0.2  # adds little to a launch that takes seconds
COUNT_SECONDS = 2  # to find a rank's workers, all the machine's processes must be read
HANG_SECONDS = 300  # far longer than a healthy job goes without computing or printing
IDLE_SHARE = 0.02  # of a core: several times what a rank uses while it waits for another
ANSWER_SECONDS = 5  # for ranks to say where they are, even on a busy machine
MOST_LOG_BYTES = 10**9  # a loop that prints for ever must not fill the disk


@dataclass(frozen=True, repr=False)
class Launch:
    """The commands that do the same, each in a terminal of its own, and what each rank printed."""

    commands: list[str]
    outputs: list[str]

    def __repr__(self) -> str:
        commands = "\n".join(f"$ {command}" for command in self.commands)
        return "\n\n".join([commands, *by_rank(self.outputs)])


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
    job = Job([str(path), *map(str, arguments)], nproc_per_node, nnodes, _free_port(), hide_gpus)
    with scratch_folder("ranks") as logs:
        ranks = _Ranks(job, logs)
        try:
            ranks.start()
            ranks.wait(timeout)
        finally:
            ranks.kill()
        outputs = ranks.printed("out")
    return Launch(job.powershell_commands() if on_windows else job.shell_commands(), outputs)


class _Ranks:
    """A job's processes, with a folder for what they print."""

    def __init__(self, job: Job, logs: Path) -> None:
        self.job, self.logs = job, logs
        self.processes: list[subprocess.Popen[bytes]] = []
        # Of the ranks and all that they have started. A worker stays here when its rank is gone.
        self.cpu_seconds: dict[psutil.Process, float] = {}

    def start(self) -> None:
        # -u, so that a rank that is killed has lost nothing that it printed.
        entry = [sys.executable, "-u", "-P", rank_entry.__file__, str(self.logs), str(os.getpid())]
        for rank in self.job.ranks:
            with self._log(rank, "out").open("wb") as out, self._log(rank, "err").open("wb") as err:
                process = subprocess.Popen(
                    [*entry, *self.job.words],
                    env=_environment() | self.job.variables(rank),
                    stdin=subprocess.DEVNULL,
                    stdout=out,
                    stderr=err,
                    start_new_session=True,  # an interrupt reaches us alone, and we clean up
                )
                self.processes.append(process)

    def wait(self, timeout: float | None) -> None:
        """Return when all have succeeded, and raise as soon as that cannot be expected."""
        started = active_at = counted_at = time.monotonic()
        idle_cpu = IDLE_SHARE * HANG_SECONDS * len(self.processes)
        cpu, cpu_then, size_then = 0.0, 0.0, 0
        while (codes := {process.poll() for process in self.processes}) != {0}:
            if codes - {0, None}:
                raise RuntimeError(self._describe_failure())
            now, size = time.monotonic(), self._log_bytes()
            if now - counted_at > COUNT_SECONDS:
                cpu, counted_at = self._count_cpu(), now
            if cpu > cpu_then + idle_cpu or size > size_then:
                active_at, cpu_then, size_then = now, cpu, size
            if size > MOST_LOG_BYTES:
                reason = f"when they had printed {size:,} bytes. Print less, or write to a file."
                raise RuntimeError(self._describe_stop(reason))
            if timeout is not None and now - started > timeout:
                reason = f"after {timeout:g} s. If they were only slow, pass a larger timeout."
                raise TimeoutError(self._describe_stop(reason))
            if timeout is None and now - active_at > HANG_SECONDS:
                reason = (
                    f"because none had computed or printed for {HANG_SECONDS:g} s. Ranks hang when "
                    "one skips a gather or a step that the others wait for. If they were waiting "
                    "for something else, such as a download, pass a timeout for the whole run."
                )
                raise TimeoutError(self._describe_stop(reason))
            time.sleep(POLL_SECONDS)

    def kill(self) -> None:
        for process in self._running():
            with suppress(psutil.Error):
                process.suspend()  # so that it cannot start a worker between the list and the kill
        for member in [*self._family(), *self.cpu_seconds]:
            with suppress(psutil.Error):
                member.kill()
        for rank in self.processes:
            rank.wait()

    def printed(self, stream: str) -> list[str]:
        return [read_log(self._log(rank, stream)) for rank in self.job.ranks]

    def _log(self, rank: int, kind: str) -> Path:
        return self.logs / f"{rank}.{kind}"

    def _log_bytes(self) -> int:
        return sum(log.stat().st_size for log in self.logs.iterdir())

    def _running(self) -> list[psutil.Process]:
        running = []
        for process in self.processes:
            if process.poll() is None:
                with suppress(psutil.Error):
                    running.append(psutil.Process(process.pid))
        return running

    def _family(self) -> list[psutil.Process]:
        family: list[psutil.Process] = []
        for process in self._running():
            with suppress(psutil.Error):
                family += [process, *process.children(recursive=True)]
        return family

    def _count_cpu(self) -> float:
        for member in self._family():
            with suppress(psutil.Error):
                used = member.cpu_times()
                of_ended_children = used.children_user + used.children_system
                self.cpu_seconds[member] = used.user + used.system + of_ended_children
        return sum(self.cpu_seconds.values())

    def _describe_failure(self) -> str:
        # The first to fail is the cause, and the others fail because it is gone. A rank that
        # ended without leaving a note was killed or crashed, which the others cannot have caused.
        notes = self.logs / rank_entry.FAILED
        codes = [process.poll() for process in self.processes]
        noted = [int(rank) for rank in notes.read_text().split()] if notes.exists() else []
        silent = [rank for rank, code in enumerate(codes) if code and rank not in noted]
        first = (silent or noted)[0]
        error = "\n".join(shortened(read_log(self._log(first, "err"))))
        return self._with_output(f"Rank {first} failed{_how(codes[first])}\n{error}")

    def _describe_stop(self, reason: str) -> str:
        (self.logs / rank_entry.WHERE_ARE_YOU).touch()
        running = [rank for rank, process in enumerate(self.processes) if process.poll() is None]
        files = {rank: self._log(rank, "where") for rank in running}
        places: dict[int, str] = {}
        deadline = time.monotonic() + ANSWER_SECONDS
        while len(places) < len(files) and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)
            answers = {rank: read_log(file) for rank, file in files.items() if file.exists()}
            places = {rank: answer for rank, answer in answers.items() if answer}
        lines = [f"Rank {rank} was at {place}" for rank, place in places.items()]
        lines += [f"Rank {rank} had ended." for rank in self.job.ranks if rank not in running]
        return self._with_output("\n".join([f"The ranks were stopped {reason}", *lines]), "err")

    def _with_output(self, message: str, *more_streams: str) -> str:
        printed = [
            text for stream in ("out", *more_streams) for text in by_rank(self.printed(stream))
        ]
        heading = ["Until then, the ranks had printed:"] if printed else []
        return "\n\n".join([message.strip(), *heading, *printed])


def _how(code: int | None) -> str:
    """None is a rank that has reported its error, and is still shutting down."""
    if code is None or code > 0:
        return f" with exit code {code}." if code else "."
    hint = " The system does that when memory runs out." if -code == signal.SIGKILL else ""
    return f": it was ended by signal {-code} ({signal.strsignal(-code)}).{hint}"


def _environment() -> dict[str, str]:
    # PyTorch for Windows is built without libuv. Doing without it everywhere leaves one way.
    environment = {"OMP_NUM_THREADS": "1", **os.environ}
    environment |= {"PYTHONIOENCODING": "utf-8", "USE_LIBUV": "0"}
    if loopback := {"linux": "lo", "darwin": "lo0"}.get(sys.platform):
        environment.setdefault("GLOO_SOCKET_IFNAME", loopback)
    return environment


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind((LOOPBACK, 0))
        return probe.getsockname()[1]
