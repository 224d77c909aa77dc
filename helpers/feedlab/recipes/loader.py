"""The one loader that shuffles, shards, seeds and resumes, for any dataset and any sampler."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import torch
from torch.utils.data import (
    ConcatDataset,
    DataLoader,
    DistributedSampler,
    IterableDataset,
    RandomSampler,
    Subset,
    default_collate,
)

from .plan import Indices, Plan, nested
from .ranks import rank_and_ranks, seeded

Collate = Callable[[Any], Any]


def resumable_loader(
    dataset: Any,
    batch_size: int | None = None,
    seed: int = 0,
    *,
    sampler: Iterable[Any] | None = None,
    batch_sampler: Iterable[Iterable[Any]] | None = None,
    shuffle: bool = True,
    drop_last: bool = False,
    collate_fn: Collate | None = None,
    training: bool | None = None,
    **options: Any,
) -> "ResumableLoader":
    """A DataLoader that takes this rank's share by itself. Give every rank the same arguments.

    `batch_size` is for one rank. A `sampler` or a `batch_sampler` orders the whole dataset.
    `options`, such as `num_workers`, go to the DataLoader.

    For training, all ranks make equal steps. A pass that is left early goes on where it stopped,
    and so does a loader that is given its `state_dict`, on any number of ranks and workers.

    For evaluation, each pass starts at the beginning and has each sample once, so ranks may make
    unequal steps. `shuffle=False` with no sampler means evaluation, unless you set `training`.

    To avoid repeats in training, a last step of under half the size is evened out with the one
    before, and a batch sampler's last batches are cut in two.
    """
    if (batch_size is None) == (batch_sampler is None):
        raise ValueError("Give either a `batch_size` or a `batch_sampler`.")
    if batch_size is not None:
        check_batch_size(batch_size)
    if batch_sampler is not None and (sampler is not None or drop_last):
        raise ValueError("A `batch_sampler` takes the place of `sampler` and `drop_last`.")
    if not options.get("in_order", True):
        raise ValueError("With in_order=False a position cannot be saved. Leave that option out.")
    if options.pop("generator", None) is not None:
        raise ValueError("The state of a `generator` cannot be resumed. Give a `seed` instead.")
    sampler = sampler if batch_sampler is None else batch_sampler
    if training is None:
        training = shuffle or sampler is not None
    if drop_last and not training:
        raise ValueError("An evaluation must not drop samples. To train, pass training=True.")
    dataset = _indexed_by_position(dataset)
    plan = Plan(
        len(dataset),
        sampler,
        batch_size and int(batch_size),
        int(seed),
        shuffle=shuffle,
        drop_last=drop_last,
        training=training,
    )
    _check_sampler(plan)
    return ResumableLoader(dataset, plan, collate_fn or collate_for(dataset), options)


def check_batch_size(batch_size: Any) -> None:
    if not (hasattr(batch_size, "__index__") and batch_size > 0):
        raise ValueError(f"batch_size must be a whole number from 1 up, not {batch_size!r}.")


def _indexed_by_position(dataset: Any) -> Any:
    if isinstance(dataset, DataLoader):
        raise TypeError("This is a loader already. Pass its `.dataset`.")
    if isinstance(dataset, IterableDataset) or not hasattr(dataset, "__getitem__"):
        raise TypeError("A stream has no indices to plan with. For tar files use `shard_loader`.")
    if hasattr(dataset, "iloc"):  # pandas would look an index up among its labels
        return dataset.to_dict("records") if dataset.ndim == 2 else list(dataset)
    if isinstance(dataset, Mapping):
        raise TypeError(f"Pass one split of this dataset. It has {list(dataset)[:5]}.")
    if not len(dataset):
        raise ValueError("The dataset has no samples.")
    return dataset


def _check_sampler(plan: Plan) -> None:
    for sampler in nested(plan.sampler):
        shares = getattr(sampler, "num_replicas", getattr(sampler, "num_processes", 1))
        if isinstance(sampler, DistributedSampler) or shares > 1:
            raise ValueError(
                "This loader shards by itself, so a DistributedSampler or the like would shard "
                "twice, and most samples would never be seen. Leave that sampler out."
            )
    has_one = any(getattr(s, "generator", None) is not None for s in nested(plan.sampler))
    tells_epoch = any(hasattr(sampler, "set_epoch") for sampler in nested(plan.sampler))
    if (has_one and not tells_epoch) or (
        plan.sampler is not None and plan.order != plan.draw_order()
    ):
        raise ValueError(
            "This sampler has a generator or another state of its own, which cannot be resumed. "
            "Let it draw from the global generators, which this loader seeds, or from `set_epoch`."
        )


def collate_once(fetched: Any) -> Any:
    """Collates a list of samples. A whole batch, as `__getitems__` may return it, is passed on."""
    return fetched if isinstance(fetched, Mapping) else default_collate(fetched)


def collate_for(dataset: Any) -> Collate:
    """One of our datasets may have a `collate_samples` function that suits its samples."""
    if isinstance(dataset, Subset):
        return collate_for(dataset.dataset)
    if isinstance(dataset, ConcatDataset):
        return collate_for(with_the_same_names(dataset).datasets[0])
    return getattr(dataset, "collate_samples", collate_once)


def with_the_same_names(joined: ConcatDataset) -> ConcatDataset:
    """In joined datasets, a label must stand for the same class throughout."""
    lists = [list(names) for part in joined.datasets if (names := getattr(part, "names", None))]
    longest = max(lists, key=len, default=[])
    if other := next((names for names in lists if names != longest[: len(names)]), None):
        raise ValueError(
            f"These datasets number their classes differently: {longest[:8]} and {other[:8]}. "
            "Give each of them the same `names`."
        )
    return joined


class SeededBatches:
    """Makes a batch in any process, with the random draws that belong to its place in the run."""

    def __init__(self, dataset: Any, collate_fn: Collate) -> None:
        self.dataset, self.collate_fn = dataset, collate_fn

    def __getitem__(self, indices: Indices) -> Any:
        with seeded("batch", *indices.place):
            if getattr(self.dataset, "__getitems__", None):
                return self.collate_fn(self.dataset.__getitems__(list(indices)))
            return self.collate_fn([self.dataset[index] for index in indices])

    def __getattr__(self, name: str) -> Any:  # a `worker_init_fn` looks for the dataset's own
        if name == "dataset" or name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.dataset, name)


class ShardsItself(DataLoader):
    """A DataLoader that Accelerate must not shard again."""

    @property
    def _is_accelerate_prepared(self) -> bool:  # the first thing that `prepare` asks of a loader
        raise ValueError(
            "This loader shards by itself, so `prepare` would shard it twice. Prepare only the "
            "model and the optimizer, and move the batches with OnDevice(loader, device)."
        )


class ResumableLoader(ShardsItself):
    """What `resumable_loader` returns."""

    def __init__(self, dataset: Any, plan: Plan, collate_fn: Collate, options: dict) -> None:
        super().__init__(dataset, batch_sampler=plan, collate_fn=collate_fn, **options)
        vars(self).update(sampler=plan, batch_size=plan.batch_size)  # where frameworks look
        self.plan = self.position = plan
        batches: Any = SeededBatches(dataset, collate_fn)
        self.loader = DataLoader(
            batches,
            batch_size=None,
            sampler=plan,
            collate_fn=unchanged,
            generator=torch.Generator(),  # or each pass would advance the global generator
            **options,
        )

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        plan = self.plan
        if plan.is_over:  # the last pass was left just after its last batch
            plan.begin(plan.epoch + 1)
        # Workers run ahead, so the position moves only when a batch is handed over.
        for indices, batch in zip(plan, self.loader, strict=True):
            plan.place = indices.place
            if plan.training:
                self._move_past(indices)
            yield batch
        if plan.training:
            plan.begin(plan.epoch + 1)

    def _move_past(self, indices: Indices) -> None:
        plan = self.plan
        if (plan.epoch, plan.seen) != (indices.epoch, indices.start):
            raise RuntimeError("The loader's position changed during this pass. Start a new pass.")
        plan.seen, plan.done = indices.stop, plan.done + 1
        plan.is_over = plan.is_at_end

    @property
    def place(self) -> tuple[int, ...]:
        return self.plan.place

    @property
    def epoch(self) -> int:
        """The number of epochs that are complete."""
        return self.plan.epoch

    @property
    def done(self) -> int:
        """The number of steps that were made in this epoch."""
        return self.plan.done

    @property
    def progress(self) -> float:
        """The share of this epoch that has been delivered, from 0 to 1."""
        return 1.0 if self.plan.is_at_end else self.plan.seen / len(self.plan.order.indices)

    def set_epoch(self, epoch: int) -> None:
        """Go to the start of that epoch, unless the loader is inside it already."""
        self.plan.set_epoch(epoch)

    def state_dict(self) -> dict[str, int]:
        """The position. It is the same on all ranks, so rank 0's serves every rank."""
        plan = self._training_plan()
        position = {"seed": plan.seed, "epoch": plan.epoch, "seen": plan.seen, "done": plan.done}
        return {**position, "order": plan.order.checksum}

    def load_state_dict(self, state: Mapping[str, int]) -> None:
        plan = self._training_plan()
        before = dict(vars(plan))
        plan.seed = state["seed"]
        plan.begin(state["epoch"])
        if state["seen"] and state["order"] != plan.order.checksum:
            vars(plan).update(before)
            raise ValueError(
                "This state was saved in mid-epoch, with a dataset of another size or with another "
                f"sampler. Use the same ones, or begin anew with set_epoch({state['epoch'] + 1})."
            )
        plan.seen, plan.done = state["seen"], state["done"]

    def _training_plan(self) -> Plan:
        if not self.plan.training:
            raise ValueError(
                "This loader is for evaluation, and has no position to save or load. To train "
                "with shuffle=False, pass training=True."
            )
        return self.plan


def unchanged(batch: Any) -> Any:
    return batch


class PlainLoader(DataLoader):
    """An ordinary DataLoader, which refuses to train several ranks on the same samples."""

    def __iter__(self) -> Any:
        if isinstance(self.sampler, RandomSampler) and rank_and_ranks()[1] > 1:
            raise ValueError(
                "Nothing shards this loader, so all ranks would train on the same samples. Pass "
                "its `.dataset` to `resumable_loader`, or the loader to `accelerator.prepare`. If "
                "each rank has its own files already, put its `.dataset` in a DataLoader."
            )
        return super().__iter__()


def plain_loader(dataset: Any, **options: Any) -> DataLoader:
    return PlainLoader(dataset, **{"collate_fn": collate_for(dataset), **options})
