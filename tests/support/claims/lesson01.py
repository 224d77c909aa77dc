CLAIMS = [
    ("total_allocated_bytes", "mapping reserves nothing", r"reserved 0\.0 MB.*reserved 5\.2"),
    ("stored = undecoded[0]", "the table holds a PNG file", r"x89PNG"),
    ("picked.data.num_rows", "select shares the table", r"8 rows on show.*10,000"),
    ("the whole table", "a folder is stored as paths", r"bytes: None.*0\.0\d MB"),
    ("guessed = load_dataset", "only the trains are left", r"2 rows of \['image'\].*OSError"),
    ("checked = feedlab.load", "load keeps the classes", r"5 rows of \['bus', 'car', 'train'\].*train/2\.jpg"),
    ("class_folder", "the stream starts with 83 galaxies", r"83 files in train.galaxy"),
]  # fmt: skip
