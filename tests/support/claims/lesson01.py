from claims.patterns import numbers


def only_the_copy_takes_memory(text):
    mapped, in_memory = numbers(r"reserved (-?[\d.]+) MB", text)
    return mapped == 0 < in_memory


CLAIMS = [
    ("total_allocated_bytes", "mapping reserves nothing", only_the_copy_takes_memory),
    ("stored = undecoded[0]", "the table holds an image file", r"x89PNG|xff.xd8"),
    ("the whole table", "a folder is stored as paths", r"bytes: None.*0\.0\d MB"),
    ("inferred = load_dataset", "only the trains are left", r"2 rows of \['image'\].*OSError"),
    ("print_report(vehicles)", "load keeps the classes and names the damaged file", r"5 rows: 'bus' 2, 'car' 2, 'train' 1.*train/2\.jpg"),
    ("print_report(nested)", "load warns, and gives the argument", r"'rail' 1, 'road' 2.*Warning:.*label=lambda path: path\.parent\.name"),
    ("print_report(nested, ", "the argument settles it", r"'bus' 1, 'car' 1, 'tram' 1(?!.*Warning)"),
    ("describe(my_folder)", "the images differ in size", r"train: 225 rows.*\(512, 512\).*\(256, 256\)"),
    ("class_folder", "the stream starts with 83 galaxies", r"83 files in train.galaxy"),
]  # fmt: skip
ON_SAMPLE = [
    ("total_allocated_bytes", "the copy is as large as the table", r"reserved 5\.(1[5-9]|2[0-4])"),
    ("as_read.report", "the report counts the classes", r"10,000 rows.*'Coat' \d"),
    ("stored = undecoded[0]", "the table holds a PNG file", r"x89PNG"),
    ("picked.data.num_rows", "select shares the table", r"8 rows selected.*10,000"),
]  # fmt: skip
ON_UNLIKE = [
    ("info = load_dataset_builder", "the card describes the folder", r"train +71 rows.*'grüner Balken'"),
    ("as_read.report", "the report counts the classes", r"71 rows.*'amber disc' 31.*'grüner Balken' 17"),
    ("stored = undecoded[0]", "the table holds a JPEG file", r"xff.xd8"),
    ("picked.data.num_rows", "select shares the table", r"8 rows selected.*of 71"),
    ("first_class = ", "filter finds the first class", r"31 rows of amber disc"),
]  # fmt: skip
