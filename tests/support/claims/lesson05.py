CLAIMS = [
    ("floats", "the cache would take 17 GB", r"100\.8 MB.*17\.3 GB"),
    ("row-size", "Arrow adds a third", r"786,432.*1,049,604"),
    ("edited-map", "the first file stays, and reruns add none", lambda text: text.count("100.8 MB") == 2),
    ("forecast", "the forecast agrees", r"about 17\.3 GB"),
    ("same-pixels", "the fixes agree", r"True"),
    ("saving", "the best takes a fifth", r"takes 19%"),
    ("cleanup", "the last of three files is kept", r"^(?:cache[^\n]+\n){2}(cache[^\n]+\n)deleted 2 files, and kept:\n\1$"),
    ("fingerprint", "an unused setting matters", r"(cache-\w+).*\1.*0\.01} (?!\1)cache"),
    ("stale-cache", "the edit goes unnoticed", r"old.*old"),
    ("source-hash", "the source fixes that", r"edited"),
    ("keras", "Keras takes a step", r"\(16, 256, 256, 3\): loss \d|Skipped"),
]  # fmt: skip

ON_SAMPLE = [("report", "the classes are shown", r"planetary_nebula")]

ON_UNLIKE = [
    ("report", "the classes are the folder's", r"grüner Balken"),
    ("mixed-sizes", "71 images still make 96 rows", r"^96 images"),
    ("store-small", "the titles are the folder's classes", r"amber disc|blue cross|Balken"),
]  # fmt: skip
