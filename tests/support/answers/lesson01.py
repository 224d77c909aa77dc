WRONG = {
    "01-features": [
        ("ClassLabel(names=names)", 'Value("string")', "one type keeps both"),
        ("float32", "float64", "32-bit"),
        ("Image()", "Image", "Call it"),
    ],
    "01-count": [
        ('dataset["label"][:]', 'row["label"] for row in dataset', "You decoded an image"),
        ('.names)}', '.names) if counts[number]}', "'dodo' is missing"),
        ("{name: counts", "{number: counts", "should be the class names"),
        ('dataset["label"][:]', 'dataset.data["label"].to_pylist()', "You count"),
    ],
    "01-balanced": [
        ("<= n", "< n", "you kept 2 of 5"),
        ("select(rows)", 'select(rows).sort("label")', "original order"),
        ("dataset.select(rows)", "dataset[rows]", "You decoded an image"),
    ],
    "01-buffer": [
        ("    yield from buffer", "", "never came out"),
        ("len(buffer) < size", "True", "held 200 rows"),
        ("rng.randrange", "random.randrange", "Use only `rng`"),
        ("    rng.shuffle(buffer)\n", "", "Mix what is left"),
    ],
}  # fmt: skip

RIGHT = {}
