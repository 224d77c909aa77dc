CLAIMS = [
    ("header", "the payload shows its JPEG", r"image/id.*JFIF"),
    ("checksums", "the checksums agree", r"True.*True"),
    ("damaged", "one bit is noticed", r"record 0: the checksum of its payload"),
    ("joined", "an old index is noticed", r"record \d+: the index"),
    ("dali-batch", "the batch has one shape", r"\((\d+), 3, 224, 224.*\(\1, 2, 4|Skipped"),
    ("plain-batch", "PyTorch crops alike", r"3, 224, 224"),
    ("difference", "both pipelines agree", r"by 0\.0[012]|Skipped"),
    ("defaults", "only the recipe misses nothing", r"256 del.* [1-9]\d* missed.*(training[^\n]* 0 missed.*){2}(225 delivered, 0 repeats, 0 missed.*){2}|Skipped"),
    ("missing-feature", "DALI ignores defaults", r"labels: \[(?!-1, -1, -1, -1)|Skipped"),
    ("unlabelled", "the recipe refuses a missing label", r"one image/class/label.*record 0|Skipped"),
    ("review-eight", "only the noise differs between copies", r"Jitter +all the same.*Transform +all the same.*Noise +different.*Erasing +all the same"),
    ("review-steps", "the review's accuracy counts each sample once", r"^149 of 203 correct: 73\.4%"),
    ("review-intact", "the review's file has 12 damaged records", r"^12 of 300 records"),
]  # fmt: skip

ON_SAMPLE = [
    ("write", "all the photographs are written", r"225 records"),
    ("joined", "the old index ends with the old file", r"record 225: the index"),
    ("first-pipeline", "shapes differ in a batch", r"512, 512, 3.*256, 256, 3|Skipped"),
    ("dali-batch", "the batch is full", r"12, 3, 224, 224.*12, 2, 4|Skipped"),
]

ON_UNLIKE = [
    ("report", "the report names the classes", r"amber disc.*blue cross.*grüner Balken"),
    ("write", "the folder's images are written", r"\b71 records"),
    ("joined", "the old index ends with the old file", r"record 71: the index"),
    ("first-pipeline", "the images keep their sizes", r"(427, 640|500, 300|110, 150|600, 801), 3|Skipped"),
    ("plain-batch", "the titles are the folder's", r"12, 3, 224, 224.*amber disc"),
]  # fmt: skip
