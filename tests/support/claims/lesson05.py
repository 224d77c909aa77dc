CLAIMS = [
    ("floats = photos.map(attempt", "the cache would take 17 GB", r"100\.8 MB.*17\.3 GB"),
    ("stored for each row", "Arrow adds a third", r"786,432.*1,049,604"),
    ("floats = photos.map(edited", "the first file stays", r"100\.8 MB.*100\.8 MB"),
    ("forecast(photos", "the forecast agrees", r"about 17\.3 GB"),
    ("all the same pixels", "the remedies agree", r"True"),
    ("of the attempt's space", "the best takes a fifth", r"takes 19%"),
    ("def fingerprint(", "an unused setting matters", r"(cache-\w+).*\1.*0\.01} (?!\1)cache"),
    ("before the edit", "the edit goes unnoticed", r"old.*old"),
    ("inspect.getsource", "the source mends that", r"edited"),
    ("keras_step(small", "Keras takes a step", r"\(16, 256, 256, 3\): loss \d|Skipped"),
    ("cleanup_cache_files()", "one file is kept", r"kept:\n[^\n]+ 19\.2 MB\n$"),
    ("left on disk", "nothing is left", r": 0 files"),
]  # fmt: skip
