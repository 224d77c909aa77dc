"""How ranks are told who they are, and how to start the same ones from a terminal."""

import re
import shlex
import sys
from dataclasses import dataclass
from pathlib import Path

LOOPBACK = "127.0.0.1"


@dataclass(frozen=True)
class Job:
    """`words` are the script and its arguments. `port` is where the ranks meet."""

    words: list[str]
    nproc_per_node: int
    nnodes: int
    port: int
    hide_gpus: bool

    @property
    def ranks(self) -> range:
        return range(self.nnodes * self.nproc_per_node)

    def variables(self, rank: int) -> dict[str, str]:
        """The environment variables by which torchrun would tell this rank its place."""
        node, local_rank = divmod(rank, self.nproc_per_node)
        place = {
            "RANK": rank,
            "WORLD_SIZE": len(self.ranks),
            "LOCAL_RANK": local_rank,
            "LOCAL_WORLD_SIZE": self.nproc_per_node,
            "GROUP_RANK": node,
            "GROUP_WORLD_SIZE": self.nnodes,
            "MASTER_ADDR": LOOPBACK,
            "MASTER_PORT": self.port,
        }
        hidden = {"CUDA_VISIBLE_DEVICES": "-1"} if self.hide_gpus else {}
        return {name: str(value) for name, value in place.items()} | hidden

    def shell_commands(self) -> list[str]:
        """One for each node. `torch.distributed.run` is torchrun, whatever the PATH holds."""
        start = f"cd {shlex.quote(str(Path.cwd()))} && "
        start += "CUDA_VISIBLE_DEVICES=-1 " if self.hide_gpus else ""
        commands = []
        for node in range(self.nnodes):
            options = [f"--nproc-per-node={self.nproc_per_node}"]
            if self.nnodes > 1:
                options += [f"--nnodes={self.nnodes}", f"--node-rank={node}"]
            options += [f"--master-addr={LOOPBACK}", f"--master-port={self.port}"]
            if any(word.startswith("-") for word in self.words):
                options.append("--")  # or torchrun may take the script's options for its own
            launcher = [sys.executable, "-m", "torch.distributed.run", *options]
            commands.append(start + shlex.join([*launcher, *self.words]))
        return commands

    def powershell_commands(self) -> list[str]:
        """One for each rank, since torchrun does not start on Windows."""
        move = f"Set-Location -LiteralPath {_for_powershell(str(Path.cwd()))}"
        run = " ".join(["&", *map(_for_powershell, [sys.executable, *self.words])])
        settings = [
            "; ".join(f"$env:{name}='{value}'" for name, value in self.variables(rank).items())
            for rank in self.ranks
        ]
        return [f"{move}; {setting}; {run}" for setting in settings]


def _for_powershell(word: str) -> str:
    return "'" + re.sub("['‘’‚‛]", r"\g<0>\g<0>", word) + "'"  # it takes all five for a quote
