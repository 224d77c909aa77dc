CLAIMS = [
    ("length_checksum = struct", "the payload shows its JPEG", r"image/id.*JFIF"),
    ("length intact", "the checksums agree", r"True.*True"),
    ("damaged[", "one bit is noticed", r"record 1: the checksum"),
    ("longer.write_bytes", "an old index is noticed", r"record 225: the index"),
    ("first_pipeline().run", "shapes differ in a batch", r"512, 512, 3.*256, 256, 3|Skipped"),
    ("dali_batch = next", "the batch has one shape", r"12, 3, 224, 224.*12, 2, 4|Skipped"),
    ("records = Records(", "both pipelines agree", r"by 0\.0[012]|^$"),
    ('report_epochs("defaults"', "only the recipe misses nothing", r"256 del.* [1-9]\d* missed.*(training[^\n]* 0 missed.*){2}(225 delivered, 0 repeats, 0 missed.*){2}|Skipped"),
    ("del record[", "DALI ignores defaults", r"labels: \[(?!-1, -1, -1, -1)|Skipped"),
]  # fmt: skip
