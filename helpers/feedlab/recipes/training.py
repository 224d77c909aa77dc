"""The training loop of both scripts: a schedule, accumulation, validation and checkpoints."""

import argparse
import math
import os
import zlib
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from accelerate.utils import broadcast, set_seed
from tqdm.auto import tqdm

from .ranks import rank_and_ranks, seeded, sum_over_ranks

WARM_UP = 0.1  # of the run
LOG_EVERY = 10  # updates: reading the loss makes the CPU wait for the GPU


def run_options(description: str | None, checkpoint: str, lr: float) -> argparse.ArgumentParser:
    """The command line that the scripts share, with these defaults."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("source", help="a folder, or a dataset's id on the Hub")
    add("--output", type=Path, required=True, help="a new folder, or that of a run to resume")
    add("--checkpoint", default=checkpoint, help="the pretrained model (%(default)s)")
    add("--name", help="the configuration of a Hub dataset")
    add("--table", type=lambda text: text != "False" and text, help="a CSV or TSV file, or False")
    add("--file-column", help="the table's heading for the files")
    add("--epochs", type=_from_one, default=5, help="(%(default)s)")
    add("--lr", type=float, default=lr, help="the highest learning rate (%(default)s)")
    add("--accumulate", type=_from_one, default=1, help="batches for each update (%(default)s)")
    add("--save-every", type=_from_one, default=200, help="updates between saves (%(default)s)")
    add("--workers", type=int, help="for each rank (with a GPU up to 8, otherwise 0)")
    add("--seed", type=int, default=0, help="(%(default)s)")
    return parser


def _from_one(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("it must be at least 1")
    return int(text)


def schedule(progress: float) -> float:
    """The share of the highest learning rate: a warm-up, then a cosine down to zero.

    It follows the share of the run that is done. A count of steps would change with the ranks.
    """
    if progress < WARM_UP:
        return progress / WARM_UP
    return (1 + math.cos(math.pi * (progress - WARM_UP) / (1 - WARM_UP))) / 2


class Run:
    """One training run, alone or on the ranks of torchrun. Make it before anything else.

    It uses AdamW, with gradients clipped at 1. The rate warms up for a tenth of the run, then falls
    along a cosine. The precision is bfloat16 on a GPU that has it, float16 on another, and float32
    on a CPU.
    """

    def __init__(self, options: argparse.Namespace, *, skips_layers: bool = False) -> None:
        """`skips_layers` is for a model with layerdrop, which leaves weights out of some steps."""
        on_gpu, precision = torch.cuda.is_available(), "no"
        if on_gpu:
            precision = (
                "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
            )
        ddp = DistributedDataParallelKwargs(find_unused_parameters=skips_layers)
        self.accelerator = Accelerator(
            cpu=not on_gpu, mixed_precision=precision, kwargs_handlers=[ddp]
        )
        if self.accelerator.num_processes != rank_and_ranks()[1]:
            raise RuntimeError("The ranks did not find each other. Start them with torchrun.")
        self.options, self.device, self.print = (
            options,
            self.accelerator.device,
            self.accelerator.print,
        )
        self.file, self.draft = (options.output / f"checkpoint.{end}" for end in ("pt", "partial"))
        self.is_resumed = self.file.exists()
        if not self.is_resumed and set(options.output.glob("*")) - {self.draft}:
            raise FileExistsError(f"{options.output} holds other files. Give a new --output.")
        workers = options.workers
        if workers is None:
            cores = (os.cpu_count() or 1) // int(os.getenv("LOCAL_WORLD_SIZE", "1"))
            workers = min(8, cores) if on_gpu else 0
        self.loader_options = {"num_workers": workers, "persistent_workers": workers > 0}
        self.loader_options["pin_memory"] = on_gpu
        set_seed(options.seed)  # for the weights of a new head

    def train(
        self,
        model: Any,
        loader: Any,
        loss_of: Callable[[Any, Any], torch.Tensor],
        validate: Callable[[Any], str],
        table: Any,
    ) -> None:
        """Train until the last epoch, from the checkpoint in the output folder if there is one.

        `loader` is an `OnDevice` around a `resumable_loader`. `validate(model)` says how good the
        model is. `table` holds the training rows: a run is resumed only on its own.
        """
        weights = [weight for weight in model.parameters() if weight.requires_grad]
        optimizer = torch.optim.AdamW(weights, self.options.lr)
        self.on_ranks, self.optimizer = self.accelerator.prepare(model, optimizer)
        self.model, self.loader = model, loader
        self.identity = [self.options.checkpoint, _checksum(table)]
        self.parts = {"model": model, "optimizer": self.optimizer, "loader": loader}
        if self.accelerator.scaler:
            self.parts["scaler"] = self.accelerator.scaler
        if self.is_resumed:
            self.load()
        else:
            self.print(f"before training: {self.evaluate(validate)}")
        while loader.epoch < self.options.epochs:
            loss = self.one_epoch(loss_of)
            self.save()
            self.print(f"epoch {loader.epoch}: loss {loss:.3f}, {self.evaluate(validate)}")

    def one_epoch(self, loss_of: Callable[[Any, Any], torch.Tensor]) -> float:
        """The rest of the loader's epoch. Returns the mean loss."""
        options, accelerator, loader = self.options, self.accelerator, self.loader
        total, batches, updated_at = torch.zeros((), device=self.device), 0, loader.progress
        bar = tqdm(
            desc=f"epoch {loader.epoch + 1}",
            total=len(loader),
            initial=loader.done,
            leave=False,
            disable=not accelerator.is_main_process,
        )
        self.on_ranks.train()
        for batches, batch in enumerate(loader, 1):
            updates, pending = divmod(batches, options.accumulate)
            is_update = not pending or loader.progress == 1
            # Dropout is seeded by the batch's place too, so no generator's state needs saving.
            with (
                nullcontext() if is_update else accelerator.no_sync(self.on_ranks),
                seeded("model", *loader.place, device=self.device),
            ):
                loss = loss_of(self.on_ranks, batch)
                accelerator.backward(loss / options.accumulate)
            total += loss.detach()
            bar.update()
            if not is_update:
                continue
            self.update((loader.epoch + (updated_at + loader.progress) / 2) / options.epochs)
            updated_at, is_save = loader.progress, updates % options.save_every == 0
            if is_save or updates % LOG_EVERY == 0:
                bar.set_postfix(loss=f"{_finite(total.item()) / batches:.3f}")
            if is_save and loader.progress < 1:
                self.save()
        bar.close()
        loss_sum, count = sum_over_ranks(total, batches)
        return _finite(loss_sum) / count

    def update(self, progress: float) -> None:
        for group in self.optimizer.param_groups:
            group["lr"] = self.options.lr * schedule(progress)
        self.accelerator.clip_grad_norm_(self.model.parameters(), 1.0)
        self.optimizer.step()
        self.optimizer.zero_grad()

    @torch.no_grad()
    def evaluate(self, validate: Callable[[Any], str]) -> str:
        """Ranks have unequal shares, so this uses the bare model, which waits for no other rank."""
        broadcast(list(self.model.buffers()))  # BatchNorm's statistics: rank 0's are the ones saved
        with seeded("validation", device=self.device), self.accelerator.autocast():
            return validate(self.model.eval())

    def save(self) -> None:
        """Rank 0's state serves every rank. A kill during the save leaves the earlier file."""
        if self.accelerator.is_main_process:
            state = {name: part.state_dict() for name, part in self.parts.items()}
            self.options.output.mkdir(parents=True, exist_ok=True)
            with self.draft.open("wb") as file:
                torch.save({**state, "identity": self.identity}, file)
                file.flush()
                os.fsync(file.fileno())
            self.draft.replace(self.file)

    def load(self) -> None:
        state = torch.load(self.file, map_location="cpu")
        if state.get("identity") != self.identity:
            raise ValueError(f"{self.file} is of other data or another model. Give a new --output.")
        for name in self.parts.keys() & state.keys():  # only some GPUs need a scaler
            self.parts[name].load_state_dict(state[name])
        if self.loader.epoch < self.options.epochs:
            self.print(f"resumed {self.loader.progress:.0%} into epoch {self.loader.epoch + 1}")
        else:
            self.print("This run is finished. To train, give more --epochs or a new --output.")

    def finish(self, *pretrained: Any) -> None:
        """Save the model and its processor, for `from_pretrained`."""
        if self.accelerator.is_main_process:
            for part in pretrained:
                part.save_pretrained(self.options.output / "model")
            print("saved", self.options.output / "model")
        self.accelerator.wait_for_everyone()
        self.accelerator.end_training()


def _checksum(table: Any) -> int:
    """Of the files' names and their targets, but not of the folder, which may have moved."""
    total = zlib.crc32(repr(getattr(table.features.get("label"), "names", None)).encode())
    for rows in table.with_format("arrow").iter(1000):
        columns = rows.flatten()
        for name in sorted(
            set(columns.column_names)
            & {"image.path", "audio.path", "label", "text", "start", "end"}
        ):
            values = columns[name].to_pylist()
            values = [Path(path or "").name for path in values] if "path" in name else values
            total = zlib.crc32(repr(values).encode(), total)
    return total


def _finite(loss: float) -> float:
    if not math.isfinite(loss):
        raise FloatingPointError("The loss is not finite. Resume with a lower --lr.")
    return loss
