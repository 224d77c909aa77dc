CLAIMS = [
    ("collate", "samples are stacked", r"\[4, 3, 64, 64\]"),
    ("epoch", "the last batch holds one", r"32, 1\]"),
    ("recipe", "the recipe gives a ratio", r"ceiling is \d+\.\d×"),
    ("progress", "the exercises passed are counted", r"\d+ of \d+ exercises passed"),
]  # fmt: skip
