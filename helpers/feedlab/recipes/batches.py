"""Read whole batches straight from a dataset's Arrow columns."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from datasets import Dataset
from torch.utils.data import DataLoader

from .loader import collate_once

Batch = dict[str, torch.Tensor]
SMALL_ROW = 2**14  # bytes: beside copying a larger row, a turn of a Python loop costs little
ROWS_PER_GATHER = 16  # a gather costs about as much to set up as copying so many rows one by one


def batch_loader(
    dataset: Dataset,
    batch_size: int,
    shuffle: bool = False,
    in_memory: bool = False,
    *,
    columns: Sequence[str] | None = None,
    **loader_options: Any,
) -> DataLoader:
    """A DataLoader whose batches are dicts of tensors, in their stored dtype and shape.

    Every column read must hold numbers, with one shape in all rows. `in_memory` copies the
    columns into RAM once; otherwise rows come from the memory-mapped file. Other options
    (`drop_last`, `num_workers`, `generator`, `sampler`, ...) go to the DataLoader.

    Batches are copies, so you may change them. A spawned worker maps the file again, and data in
    RAM is shared by all workers. A dataset with a transform is refused, since it would be skipped.
    """
    if not isinstance(batch_size, int | np.integer) or batch_size < 1:
        raise ValueError(f"batch_size must be a whole number from 1 up, not {batch_size!r}.")
    mapped = ArrowBatches(dataset, columns)
    source = _InMemory(mapped.tensors, len(dataset)) if in_memory else mapped
    loader_options.setdefault("collate_fn", collate_once)
    return DataLoader(source, int(batch_size), shuffle and len(dataset) > 0, **loader_options)


def _columns_to_read(dataset: Dataset, columns: Sequence[str] | None) -> list[str]:
    if not isinstance(dataset, Dataset):
        raise TypeError(
            f"batch_loader needs a datasets.Dataset, not {type(dataset).__name__}. "
            'Pick one split, such as dataset["train"], and load it without streaming.'
        )
    if dataset.format["type"] == "custom":
        raise ValueError(
            "This dataset has a transform, which batch_loader would skip because it reads stored "
            "values. Pass dataset.with_format(None) and transform each batch instead."
        )
    if columns is None:
        shown = dataset.format
        columns = dataset.column_names if shown["output_all_columns"] else shown["columns"]
    names = [columns] if isinstance(columns, str) else list(columns)
    if missing := [name for name in names if name not in dataset.column_names]:
        raise ValueError(f"There is no column {missing[0]!r}. Choose from {dataset.column_names}.")
    return names


class WholeBatches(torch.utils.data.Dataset):
    """A DataLoader calls `__getitems__` once per batch, in place of `__getitem__` per row."""

    def __init__(self, length: int) -> None:
        self.length = length

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: int) -> Batch:
        return {name: values[0] for name, values in self.__getitems__([index]).items()}

    def __getitems__(self, indices: Sequence[int]) -> Batch:
        raise NotImplementedError


class ArrowBatches(WholeBatches):
    """The dataset of `batch_loader`: whole batches of these columns, from the mapped file."""

    def __init__(self, dataset: Dataset, columns: Sequence[str] | None = None) -> None:
        names = _columns_to_read(dataset, columns)
        super().__init__(len(dataset))
        self.dataset = dataset
        # select, shuffle and filter leave the table alone and keep a list of its rows. No public
        # call gives that list, and `flatten_indices` would copy the whole dataset to be rid of it.
        listed = dataset._indices
        self.rows = None if listed is None else listed.column(0).to_numpy().astype(np.int64)
        self.columns = {name: _Column(name, dataset.data[name], self.rows) for name in names}

    def __reduce__(self) -> tuple[Any, ...]:
        # A spawned worker maps the same files again, where pickling the views would copy them.
        # With no files, all workers get the same tensors, which PyTorch puts in shared memory.
        if self.dataset.cache_files:
            return type(self), (self.dataset, list(self.columns))
        return _InMemory, (self.tensors, self.length)

    @cached_property
    def tensors(self) -> Batch:
        return self.__getitems__(np.arange(self.length))

    def __getitems__(self, indices: Sequence[int] | np.ndarray) -> Batch:
        rows = np.fromiter(indices, np.int64, len(indices))
        if rows.size and not -self.length <= rows.min() <= rows.max() < self.length:
            raise IndexError(f"An index is outside this dataset's {self.length} rows.")
        rows[rows < 0] += self.length
        rows = rows if self.rows is None else self.rows[rows]
        return {name: torch.from_numpy(column.take(rows)) for name, column in self.columns.items()}


class _InMemory(WholeBatches):
    def __init__(self, tensors: Batch, length: int) -> None:
        super().__init__(length)
        self.tensors = tensors

    def __getitems__(self, indices: Sequence[int]) -> Batch:
        rows = np.fromiter(indices, np.int64, len(indices))
        return {name: torch.from_numpy(t.numpy().take(rows, 0)) for name, t in self.tensors.items()}


class _Chunk(NamedTuple):
    """Rows as a NumPy view, and the whole block of memory that it is a part of, such as a file."""

    view: np.ndarray
    block: pa.Buffer


class _Column:
    """One Arrow column. It has a chunk for each write that made it, often hundreds to a file."""

    def __init__(self, name: str, column: pa.ChunkedArray, rows: np.ndarray | None) -> None:
        self.kept = None
        try:
            chunks = _chunks(name, column)
        except ValueError:
            if rows is None:
                raise
            # The rows at fault may be ones that were filtered out: copy just those that remain.
            self.kept = np.unique(rows)
            chunks = _chunks(name, column.take(self.kept))
        self.views = [chunk.view for chunk in chunks] or [np.empty(0)]
        self.starts = np.cumsum([0] + [len(view) for view in self.views])
        self.row_bytes = self.views[0][:1].nbytes
        self.blocks: list[np.ndarray] = []
        if len(chunks) > 1 and 0 < self.row_bytes <= SMALL_ROW:
            blocks = {(block.address, block.size): block for _, block in chunks}
            numbers = {key: number for number, key in enumerate(blocks)}
            self.blocks = [_row_at_each_byte(block, self.row_bytes) for block in blocks.values()]
            self.block_of = np.array([numbers[block.address, block.size] for _, block in chunks])
            self.offsets = np.array([view.ctypes.data - block.address for view, block in chunks])

    def take(self, rows: np.ndarray) -> np.ndarray:
        """Copy rows, which the caller has checked to be in range."""
        if self.kept is not None:
            rows = np.searchsorted(self.kept, rows)
        first = self.views[0]
        if len(self.views) == 1:
            return first.take(rows, axis=0)
        chunks = np.searchsorted(self.starts, rows, "right") - 1
        rows, shape = rows - self.starts[chunks], (len(rows), *first.shape[1:])
        if 0 < len(self.blocks) * ROWS_PER_GATHER <= len(rows):
            return self._gather(chunks, rows).view(first.dtype).reshape(shape)
        taken = np.empty(shape, first.dtype)
        for place, (chunk, row) in enumerate(zip(chunks.tolist(), rows.tolist(), strict=True)):
            taken[place] = self.views[chunk][row]
        return taken

    def _gather(self, chunks: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """One copy for each block, however many chunks the rows are scattered over."""
        places = self.offsets[chunks] + rows * self.row_bytes
        if len(self.blocks) == 1:
            return self.blocks[0][places]
        taken, block_of = np.empty(len(rows), self.blocks[0].dtype), self.block_of[chunks]
        for number, block in enumerate(self.blocks):
            here = np.flatnonzero(block_of == number)
            taken[here] = block[places[here]]
        return taken


def _row_at_each_byte(block: pa.Buffer, row_bytes: int) -> np.ndarray:
    """Item `n` is the row that would start at byte `n`. NumPy checks that it stays in the block."""
    return np.ndarray(block.size - row_bytes + 1, f"V{row_bytes}", buffer=block, strides=(1,))


def _chunks(name: str, column: pa.ChunkedArray) -> list[_Chunk]:
    chunks = [_view(name, chunk) for chunk in column.chunks if len(chunk)]
    if len(shapes := {chunk.view.shape[1:] for chunk in chunks}) > 1:
        raise _ragged(name, f"shapes {sorted(shapes)[0]} and {sorted(shapes)[-1]}")
    return chunks


def _view(name: str, chunk: pa.Array) -> _Chunk:
    """Peel nested lists off a chunk until its numbers are left, and give them the lists' shape."""
    shape = [len(chunk)]
    values = chunk.storage if isinstance(chunk, pa.ExtensionArray) else chunk
    while True:
        if values.null_count:
            raise ValueError(f"Column {name!r} has missing values. Fill them, or filter them out.")
        if isinstance(values, pa.FixedSizeListArray):
            shape.append(values.type.list_size)
        elif isinstance(values, pa.ListArray | pa.LargeListArray):
            lengths = pc.min_max(values.value_lengths()).as_py()
            if lengths["min"] != lengths["max"]:
                raise _ragged(name, f"lengths {lengths['min']} and {lengths['max']}")
            shape.append(lengths["max"] or 0)
        else:
            break
        values = values.flatten()
    kind = values.type
    if not (pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind)):
        raise TypeError(
            f"Column {name!r} holds {kind}, not numbers. Convert it to arrays with map, "
            "or leave it out with columns=[...]."
        )
    view = values.to_numpy(zero_copy_only=False).reshape(shape)
    if pa.types.is_boolean(kind) or not view.size:  # Arrow packs booleans, so this view is a copy
        return _Chunk(view, pa.py_buffer(view))
    block = values.buffers()[-1]
    while block.parent is not None:
        block = block.parent
    return _Chunk(view, block)


def _ragged(name: str, found: str) -> ValueError:
    return ValueError(f"Column {name!r} is ragged: it has {found}. Pad or crop it to one shape.")
