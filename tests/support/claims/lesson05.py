CLAIMS = [
    ("floats = photos.map(to_floats", "the cache would take 17 GB", r"100\.8 MB.*17\.3 GB"),
    ("stored for each row", "Arrow adds a third", r"786,432.*1,049,604"),
    ("photos.map(edited", "the first file stays, and reruns add none", lambda text: text.count("100.8 MB") == 2),
    ("forecast(photos", "the forecast agrees", r"about 17\.3 GB"),
    ("all the same pixels", "the fixes agree", r"True"),
    ("of the space of floats", "the best takes a fifth", r"takes 19%"),
    ("cleanup_cache_files()", "the last of three files is kept", r"^(?:cache[^\n]+\n){2}(cache[^\n]+\n)deleted 2 files, and kept:\n\1$"),
    ("def fingerprint(", "an unused setting matters", r"(cache-\w+).*\1.*0\.01} (?!\1)cache"),
    ("before the edit", "the edit goes unnoticed", r"old.*old"),
    ("inspect.getsource", "the source fixes that", r"edited"),
    ("keras_step(small", "Keras takes a step", r"\(16, 256, 256, 3\): loss \d|Skipped"),
]  # fmt: skip

ON_SAMPLE = [("loaded.report", "the classes are shown", r"planetary_nebula")]

ON_UNLIKE = [
    ("loaded.report", "the classes are the folder's", r"grüner Balken"),
    ("mixed = ", "71 images still make 96 rows", r"^96 images"),
    ("small = store_small", "the titles are the folder's classes", r"amber disc|blue cross|Balken"),
]  # fmt: skip
