CLAIMS = [
    ("default_collate([", "samples are stacked", r"\[4, 3, 64, 64\]"),
    ("batch sizes in one epoch", "the last batch holds one", r"32, 1\]"),
    ("loader_headroom(my_loader", "the recipe gives a ratio", r"ceiling is \d+\.\d×"),
    ("feedlab.progress()", "the exercises passed are counted", r"\d+ of \d+ exercises passed"),
]  # fmt: skip
