import pickle
import tracemalloc

import numpy as np
import pyarrow as pa
import pytest
import torch
from datasets import (
    Array2D,
    Array3D,
    Dataset,
    Features,
    List,
    Value,
    concatenate_datasets,
    load_from_disk,
)
from hypothesis import given
from hypothesis import strategies as st

import feedlab
from feedlab import batch_loader

FEATURES = Features(
    id=Value("int64"),
    flag=Value("bool"),
    matrix=Array2D((2, 3), "uint8"),
    cube=Array3D((2, 1, 2), "float32"),
    fixed=List(Value("int16"), length=4),
    nested=List(List(Value("float64"))),
)
either_way = pytest.mark.parametrize("in_memory", [False, True])


def columns_of(ids):
    """Every column is a function of the id, so any row can be told from any other."""
    ids = np.asarray(ids, dtype=np.int64)
    return {
        "id": ids,
        "flag": ids % 3 == 0,
        "matrix": (ids[:, None] + np.arange(6)).reshape(-1, 2, 3).astype(np.uint8),
        "cube": (ids[:, None] / 2 + np.arange(4)).reshape(-1, 2, 1, 2).astype(np.float32),
        "fixed": (ids[:, None] - np.arange(4)).astype(np.int16),
        "nested": (ids[:, None] * np.arange(6.0)).reshape(-1, 3, 2),
    }


def chunked(*sizes):
    starts = np.cumsum([0, *sizes])
    spans = (range(start, start + size) for start, size in zip(starts, sizes, strict=False))
    return concatenate_datasets([Dataset.from_dict(columns_of(s), FEATURES) for s in spans])


def assert_delivers(loader, ids):
    batches = list(loader)
    got = {name: torch.cat([batch[name] for batch in batches]) for name in batches[0]}
    wanted = {name: torch.from_numpy(values) for name, values in columns_of(ids).items()}
    torch.testing.assert_close(got, wanted, rtol=0, atol=0)


OPERATIONS = {
    "shuffle": lambda d: d.shuffle(seed=1),
    "slice": lambda d: d.select(range(len(d) // 3, len(d))),
    "repeat": lambda d: d.select([len(d) - 1, 0, 0, len(d) // 2]),
    "filter": lambda d: d.filter(lambda _, row: row % 2 == 0, with_indices=True),
    "concatenate": lambda d: concatenate_datasets([d, d]),
    "flatten": lambda d: d.flatten_indices(),
    "format": lambda d: d.with_format("numpy"),
}


@pytest.mark.slow
@given(
    sizes=st.lists(st.integers(1, 9), min_size=1, max_size=5),
    operations=st.lists(st.sampled_from(sorted(OPERATIONS)), max_size=3),
    batch_size=st.integers(1, 12),
    in_memory=st.booleans(),
    rng=st.randoms(use_true_random=False),
)
def test_batches_equal_plain_indexing(sizes, operations, batch_size, in_memory, rng):
    dataset = chunked(*sizes)
    for name in operations:
        dataset = OPERATIONS[name](dataset)
    order = rng.sample(range(len(dataset)), len(dataset))
    loader = batch_loader(dataset, batch_size, in_memory=in_memory, sampler=order)
    assert_delivers(loader, [dataset[row]["id"] for row in order])


@either_way
def test_shuffling_gives_each_row_once_in_a_new_order(in_memory):
    loader = batch_loader(chunked(20, 30), 8, shuffle=True, in_memory=in_memory)
    first, second = (torch.cat([batch["id"] for batch in loader]).tolist() for _ in range(2))
    assert sorted(first) == sorted(second) == list(range(50))
    assert first != second
    assert len(loader) == 7


@either_way
@pytest.mark.parametrize("sizes", [(6,), (3, 3)])
def test_changing_a_batch_never_changes_the_dataset(in_memory, sizes):
    loader = batch_loader(chunked(*sizes), 6, in_memory=in_memory)
    for values in next(iter(loader)).values():
        values.zero_()
    assert_delivers(loader, range(6))


@pytest.mark.slow
def test_a_spawned_worker_maps_the_file_and_gets_no_copy(tmp_path):
    chunked(3000, 3000).save_to_disk(tmp_path / "saved")
    dataset = load_from_disk(tmp_path / "saved")
    loader = batch_loader(dataset, 500, num_workers=1, multiprocessing_context="spawn")
    assert len(pickle.dumps(loader.dataset)) < dataset.data.nbytes / 50
    assert_delivers(loader, range(6000))


@pytest.mark.slow
def test_spawned_workers_share_one_copy_of_a_dataset_that_has_no_file():
    dataset = chunked(3000, 3000)
    loader = batch_loader(dataset, 500, num_workers=1, multiprocessing_context="spawn")
    assert_delivers(loader, range(6000))
    assert all(values.is_shared() for values in loader.dataset.tensors.values())


@pytest.mark.parametrize("width", [0, 1, 2**14, 2**14 + 1])
def test_rows_of_any_size_come_right_from_chunks_on_disk_and_in_memory(width, tmp_path):
    values = np.random.default_rng(0).integers(256, size=(6, width), dtype=np.uint8)
    features = Features(x=List(Value("uint8")))
    Dataset.from_dict({"x": values[:3]}, features).save_to_disk(tmp_path / "half")
    halves = [load_from_disk(tmp_path / "half"), Dataset.from_dict({"x": values[3:]}, features)]
    order = [5, 0, -2, 2] * 17  # a batch that is gathered, then one that is copied row by row
    batches = batch_loader(concatenate_datasets(halves), 64, sampler=order)
    assert np.array_equal(torch.cat([batch["x"] for batch in batches]), values[order])


@pytest.mark.parametrize("files", [1, 3])
def test_scattered_rows_are_gathered_from_each_file_as_one_block(tmp_path, files):
    chunked(3100).save_to_disk(tmp_path / "saved", num_shards=files)
    dataset = load_from_disk(tmp_path / "saved").select(range(7, 3100))
    order = np.random.default_rng(0).permutation(len(dataset))
    loader = batch_loader(dataset, 500, sampler=order.tolist())
    assert_delivers(loader, order + 7)
    column = loader.dataset.columns["cube"]
    assert len(column.views) > files
    assert len(column.blocks) == files, "Arrow's buffers no longer lead to their file: slow batches"


def test_datasets_still_keeps_a_selection_as_a_list_beside_the_table():
    whole = chunked(5)
    selected = whole.select([4, 0, 2])
    advice = "datasets has changed Dataset._indices, which batch_loader reads"
    assert whole._indices is None, advice
    assert selected._indices.column(0).to_pylist() == [4, 0, 2], advice
    assert selected.data["id"].to_pylist() == [0, 1, 2, 3, 4], advice


def allocated_by(work):
    """Python's and NumPy's peak, and all that Arrow allocated, which tracemalloc cannot see."""
    pool = pa.default_memory_pool()
    before = pool.total_bytes_allocated()
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1] + pool.total_bytes_allocated() - before
    finally:
        tracemalloc.stop()


def test_a_mapped_column_is_not_copied(tmp_path):
    Dataset.from_dict({"label": np.arange(200_000)}).save_to_disk(tmp_path / "saved")
    dataset = load_from_disk(tmp_path / "saved")
    size = dataset.data.nbytes
    assert allocated_by(dataset.data.table.combine_chunks) >= size
    assert allocated_by(lambda: batch_loader(dataset, 64, in_memory=True)) >= size
    assert allocated_by(lambda: next(iter(batch_loader(dataset, 64)))) < size / 10


@either_way
@pytest.mark.parametrize(
    ("values", "error", "message"),
    [
        ([[1, 2], [3]], ValueError, "'odd' is ragged"),
        ([[[1], [2, 3]], [[1, 2], [3]]], ValueError, "'odd' is ragged"),
        ([1.0, None], ValueError, "'odd' has missing values"),
        ([[1], [None]], ValueError, "'odd' has missing values"),
        (["a", "b"], TypeError, "'odd' holds string"),
    ],
)
def test_an_unfit_column_is_named_and_can_be_left_out(values, error, message, in_memory):
    dataset = Dataset.from_dict({"id": [0, 1], "odd": values})
    with pytest.raises(error, match=message):
        batch_loader(dataset, 2, in_memory=in_memory)
    assert list(next(iter(batch_loader(dataset, 2, columns=["id"])))) == ["id"]
    assert list(next(iter(batch_loader(dataset.with_format("torch", ["id"]), 2)))) == ["id"]


def test_chunks_of_different_shapes_are_ragged():
    parts = [Dataset.from_dict({"x": [[1] * length]}) for length in (2, 3)]
    with pytest.raises(ValueError, match="'x' is ragged"):
        batch_loader(concatenate_datasets(parts), 2)


def test_filtering_out_the_bad_rows_is_a_remedy():
    dataset = Dataset.from_dict({"x": [[1, 2], None, [3], [4, 5]]}).select([3, 0, 3])
    assert next(iter(batch_loader(dataset, 4)))["x"].tolist() == [[4, 5], [1, 2], [4, 5]]


@either_way
def test_no_rows_make_no_batches(in_memory):
    assert list(batch_loader(chunked(4).select([]), 2, shuffle=True, in_memory=in_memory)) == []


def test_misuse_is_explained():
    fashion = feedlab.load("fashion")
    for arguments, options, message in [
        ((fashion, 2), {}, "Pick one split"),
        ((fashion["test"], 2), {}, "'image' holds struct"),
        ((chunked(2).with_transform(dict), 2), {}, "has a transform"),
        ((chunked(2), 0), {}, "batch_size must be"),
        ((chunked(2), 1), {"columns": ["nope"]}, "no column 'nope'"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            batch_loader(*arguments, **options)
