from claims.patterns import shrinks

CLAIMS = [
    ("expected = processor(", "one picture makes a batch", r"\[1, 3, 224, 224\]"),
    ("normalised - expected", "the steps by hand match", r": 0\.00000\d"),
    ('mapped.remove_columns("img")', "batches get a stray axis", r"\[8, 1, 3, 224, 224\]"),
    ("on_the_fly = ", "Swin takes the batch", r"\[8, 3, 224, 224\].*\[8, 1000\]"),
    ("ours = model(", "the logits agree", r": 0\.00\d"),
    ("twice = processor(", "the picture collapses", r"from -2\.12 to -2\.10"),
    ("variation = ", "the pictures look alike", shrinks(r"varies by ([\d.]+)", 2)),
]  # fmt: skip
