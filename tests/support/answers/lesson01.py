import itertools

import numpy as np
from datasets import ClassLabel, Features, Image, Value

LABELS = 'dataset["label"][:]'
COUNTS = "    counts = Counter("


def bird_features(names):
    label = ClassLabel(num_classes=len(names), names=names)
    return Features({"weight": Value("float"), "species": label, "photo": Image(mode="RGB")})


def count_with_numpy(dataset):
    names, labels = dataset.features["label"].names, dataset.with_format("numpy")["label"][:]
    return dict(zip(names, np.bincount(labels, minlength=len(names)), strict=True))


def count_with_filter(dataset):
    names = dataset.features["label"].names
    return {name: len(dataset.filter(n.__eq__, input_columns="label")) for n, name in enumerate(names)}  # fmt: skip


def first_with_pandas(dataset, n):
    return dataset.select(dataset.to_pandas().groupby("label").head(n).index)


def first_with_filter(dataset, n):
    labels = dataset["label"][:]
    undecoded = dataset.cast_column("image", Image(decode=False))
    kept = undecoded.filter(lambda row, at: labels[:at].count(row["label"]) < n, with_indices=True)
    return kept.cast_column("image", Image())


def last_of_each(dataset, n):
    return dataset.select(dataset.to_pandas().groupby("label").tail(n).index)


def popping(spare):
    """A buffer that picks once it holds `size + spare` rows."""

    def shuffle_buffer(rows, size, rng):
        held = []
        for row in rows:
            held.append(row)
            if len(held) >= size + spare:
                yield held.pop(rng.randrange(len(held)))
        yield from rng.sample(held, len(held))

    return shuffle_buffer


def shuffling_each_time(rows, size, rng):
    held = list(itertools.islice(rows, size))
    while held:
        rng.shuffle(held)
        yield held.pop()
        held.extend(itertools.islice(rows, 1))


def block_by_block(rows, size, rng):
    while block := list(itertools.islice(rows, size)):
        rng.shuffle(block)
        yield from block


WRONG = {
    "01-features": [
        ("ClassLabel(names=names)", 'Value("string")', "one type keeps both"),
        ("names=names", "names=sorted(names)", "Given the names"),
        ("names=names", 'names=["wren", "crow", "dodo", "swift"]', "Given the names"),
        ("float32", "float64", "32-bit"),
        ('Value("float32")', '__import__("datasets").Array2D((1, 1), "float32")', "a single value"),
        ("Image()", "Image", "Call it"),
        ("Image()", 'Value("binary")', "not the type of images"),
        ("Features(", "dict(", "should be a `Features`"),
    ],
    "01-count": [
        (LABELS, 'row["label"] for row in dataset', "You decoded an image"),
        (".names)}", ".names) if counts[number]}", "'dodo' is missing"),
        ("{name: counts", "{number: counts", "should be the class names"),
        ('dataset.features["label"].names', '["wren", "crow", "dodo", "swift"]', "should be the class names"),
        (LABELS, 'dataset.data["label"].to_pylist()', "those of the shared table"),
        (COUNTS, f'    dataset.set_format(columns=["label"])\n{COUNTS}', "changed the format"),
    ],
    "01-balanced": [
        ("<= n", "< n", "you kept 2 of 5"),
        ("select(rows)", 'select(rows).cast_column("image", type(dataset.features["image"])(decode=False))', "give bytes"),
        ("<= n", "<= 3", "With n=2 you kept 3"),
        ("select(rows)", 'select(rows).sort("label")', "original order"),
        ("select(rows)", 'select(rows).remove_columns("image")', "Keep `image` and `label`"),
        ("dataset.select(rows)", "dataset[rows]", "You decoded an image"),
        (last_of_each, "not its first"),
    ],
    "01-buffer": [
        ("    yield from buffer", "", "nothing came out after the input had ended"),
        ("len(buffer) < size", "True", "held 200 rows"),
        ("    buffer = []", "    buffer, size = [], 10", "you chose the next from 11"),
        ("yield buffer[place]", "yield place", "not one of the rows"),
        ("rng.randrange", "random.randrange", "Use only `rng`"),
        ("rng.shuffle", "random.shuffle", "Use only `rng`"),
        ("    buffer = []", "    buffer, rng = [], random.Random(0)", "Take your random numbers from `rng`"),
        ("rng.randrange(size)", "rng.randrange(max(size - 1, 1))", "Each needs the same probability"),
        ("    rng.shuffle(buffer)\n", "", "only 1 of their 6 orders"),
        (popping(2), "held 12 rows"),
        (block_by_block, "block by block"),
        (lambda rows, size, rng: list(rows), "should be a generator"),
    ],
}  # fmt: skip

NEAR_MISSES = {
    "01-count": [("counts[number]", "counts[number] + 1", r"which has 5 rows\.$")],
    "01-buffer": [
        ("        buffer[place] = row\n", "", r"190 never came out.* more than once, such as \[.*\]\.$"),
        ("yield buffer[place]\n        buffer[place] = row", "yield buffer.pop(place)", r"95 never came out, such as \[.*\]\.$"),
        ("yield from buffer", "yield from buffer[1:]", r"1 never came out, such as \[\d+\]\.$"),
        (popping(-3), r"you chose the next from 7\.$"),
    ],
}  # fmt: skip

RIGHT = {
    "01-features": [bird_features, ("Image()", "Image(decode=True)")],
    "01-count": [
        count_with_numpy,
        count_with_filter,
        (LABELS, 'row["label"] for row in dataset.remove_columns("image")'),
    ],
    "01-balanced": [
        first_with_pandas,
        first_with_filter,
        ("select(rows)", 'select(rows).flatten_indices().with_format("torch")'),
    ],
    "01-buffer": [popping(0), popping(1), shuffling_each_time],
}
