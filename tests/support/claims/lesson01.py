from claims.patterns import numbers


def only_the_copy_takes_memory(text):
    mapped, in_memory = numbers(r"reserved (-?[\d.]+) MB", text)
    return mapped == 0 < in_memory


CLAIMS = [
    ("mapped-memory", "mapping reserves nothing", only_the_copy_takes_memory),
    ("undecoded", "the table holds an image file", r"x89PNG|xff.xd8"),
    ("whole-table", "a folder is stored as paths", r"bytes: None.*0\.0\d MB"),
    ("inferred-labels", "only the trains are left", r"2 rows of \['image'\].*OSError"),
    ("messy-folder", "load keeps the classes and names the damaged file", r"5 rows: 'bus' 2, 'car' 2, 'train' 1.*train/2\.jpg"),
    ("nested-folder", "load warns, and gives the argument", r"'rail' 1, 'road' 2.*Warning:.*label=lambda path: path\.parent\.name"),
    ("nested-settled", "the argument settles it", r"'bus' 1, 'car' 1, 'tram' 1(?!.*Warning)"),
    ("recipe", "the images differ in size", r"train: 225 rows.*\(512, 512\).*\(256, 256\)"),
    ("class-folder", "the stream starts with 83 galaxies", r"83 files in train.galaxy"),
]  # fmt: skip
ON_SAMPLE = [
    ("mapped-memory", "the copy is as large as the table", r"reserved 5\.(1[5-9]|2[0-4])"),
    ("report", "the report counts the classes", r"10,000 rows.*'Coat' \d"),
    ("undecoded", "the table holds a PNG file", r"x89PNG"),
    ("picked-rows", "select shares the table", r"8 rows selected.*10,000"),
]  # fmt: skip
ON_UNLIKE = [
    ("builder-info", "the card describes the folder", r"train +71 rows.*'grüner Balken'"),
    ("report", "the report counts the classes", r"71 rows.*'amber disc' 31.*'grüner Balken' 17"),
    ("undecoded", "the table holds a JPEG file", r"xff.xd8"),
    ("picked-rows", "select shares the table", r"8 rows selected.*of 71"),
    ("first-class", "filter finds the first class", r"31 rows of amber disc"),
]  # fmt: skip
