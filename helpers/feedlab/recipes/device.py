"""The device's stage: copy each batch, and finish it there with seeded random draws."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch

from .plan import Position
from .ranks import fresh_place, rank_and_ranks, seeded
from .streams import one_ahead

Columns = dict[Any, Any]
Stage = Mapping[Any, Callable[..., Any]] | Callable[[Columns], Columns]


class OnDevice:
    """Moves each batch to `device`, then applies `transforms`: one stage, or a list of stages.

    A stage is a function of the whole batch, such as `Normalise`, or a dict with a function for
    each column. Columns that must share a draw go together: {("image", "mask"): function} passes
    both, and expects both back. The columns of a tuple are named 0, 1, ...

    A draw depends on the seed, the position in the run and the rank. Around `resumable_loader`,
    those are the loader's. Around another loader, a missing `seed` is drawn from PyTorch's.

    With `ahead`, the next batch is copied and finished on a second CUDA stream, while the model
    works on this one. The batches and the saved position are the same. Its stages must not use
    the weights that are being trained.
    """

    def __init__(
        self,
        loader: Any,
        device: torch.device | str,
        transforms: Stage | Sequence[Stage] = (),
        seed: int | None = None,
        *,
        ahead: bool = False,
    ) -> None:
        keeps_count = hasattr(loader, "state_dict") or hasattr(loader, "gradient_state")
        if ahead and keeps_count and not isinstance(getattr(loader, "position", None), Position):
            raise ValueError(
                "With `ahead`, this loader would stand one batch too far, which breaks its "
                "`state_dict` and `gather_for_metrics`. Use `resumable_loader`, or no `ahead`."
            )
        self.loader, self.batches, self.ahead, self.is_checked = loader, 0, ahead, False
        self.stages = list(transforms) if isinstance(transforms, Sequence) else [transforms]
        self.device = torch.empty(0, device=device).device  # "cuda" becomes "cuda:0"
        self.seed_was_drawn = seed is None and not hasattr(loader, "place")
        self.seed = fresh_place()[0] if self.seed_was_drawn else int(seed or 0)

    def __len__(self) -> int:
        return len(self.loader)

    def __getattr__(self, name: str) -> Any:  # called only for names that the wrapper itself lacks
        if name == "loader" or name.startswith("_"):  # pickle and copy ask before there is a loader
            raise AttributeError(name)
        return getattr(self.loader, name)

    @property
    def place(self) -> tuple[Any, ...]:
        """What the draws of the latest batch are seeded by."""
        position = getattr(self.loader, "place", None) or (self.batches, rank_and_ranks()[0])
        return "device", self.seed, *position

    def bookmark(self) -> dict[str, Any]:
        return {"batches": self.batches}

    def __iter__(self) -> Iterator[Any]:
        if not self.ahead:
            return self._finished_batches()
        positions = [self, self.loader.position] if hasattr(self.loader, "position") else [self]
        return one_ahead(self._finished_batches(), self.device, positions)

    def _finished_batches(self) -> Iterator[Any]:
        for batch in self.loader:
            self.batches += 1
            if isinstance(batch, Mapping):
                yield self.finish(batch)
            elif isinstance(batch, tuple | list):
                yield tuple(self.finish(dict(enumerate(batch))).values())
            else:
                yield self.finish({0: batch})[0]

    def finish(self, batch: Mapping[Any, Any]) -> Columns:
        columns = self.move(batch)
        if self.ahead and not self.is_checked and self.device.type != "meta":
            _check_copies(batch, columns)
            self.is_checked = True
        with seeded(*self.place, device=self.device):
            for stage in self.stages:
                columns = (
                    _by_column(stage, columns) if isinstance(stage, Mapping) else stage(columns)
                )
        return columns

    def move(self, value: Any) -> Any:
        if isinstance(value, Mapping):
            return {name: self.move(item) for name, item in value.items()}
        if hasattr(value, "to"):  # a copy *from* a GPU that did not block could be read too early
            return value.to(self.device, non_blocking=self.device.type != "cpu")
        if isinstance(value, list | tuple):
            rebuild = getattr(value, "_make", type(value))  # a named tuple has `_make`
            return rebuild([self.move(item) for item in value])
        return value

    def state_dict(self) -> dict[str, Any]:
        """The loader's state, with this stage's. It is the same on all ranks."""
        if not hasattr(self.loader, "state_dict"):
            raise TypeError("This loader has no position to save. Wrap a `resumable_loader`.")
        if self.seed_was_drawn and rank_and_ranks()[1] > 1:
            raise ValueError("Ranks may have drawn different seeds. Give OnDevice one `seed`.")
        return {"seed": self.seed, "batches": self.batches, "loader": self.loader.state_dict()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.loader.load_state_dict(state["loader"])
        self.seed, self.batches = state["seed"], state["batches"]


def _check_copies(batch: Mapping[Any, Any], moved: Columns) -> None:
    """The first batch that a second stream copies is held against the CPU's."""
    for name, column in batch.items():
        if isinstance(column, torch.Tensor):
            said = f"The copy of {name!r} on a second stream is wrong. Leave `ahead` out."
            exactly: Any = {"rtol": 0, "atol": 0, "equal_nan": True, "check_device": False}
            torch.testing.assert_close(moved[name], column, **exactly, msg=said)


def _by_column(transforms: Mapping[Any, Callable[..., Any]], columns: Columns) -> Columns:
    for key, transform in transforms.items():
        if isinstance(key, tuple):
            columns.update(zip(key, transform(*(columns[name] for name in key)), strict=True))
        else:
            columns[key] = transform(columns[key])
    return columns
