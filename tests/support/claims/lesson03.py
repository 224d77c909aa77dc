CLAIMS = [
    ("clip", "the model has a rate of its own", r"the model: 16,000 Hz"),
    ("tone", "only the default filter leaves much of an alias", r"default.* 7,000 Hz, with 1\d\.\d%.*wider.* with [01]\.\d%"),
    ("stored-rate", "the prompt's rate is not the model's", r"recorded at 8,000 Hz"),
    ("stored-rate", "only resampled speech is read", r"stored: '(?!ALL).*'ALL CIRCUITS ARE BUSY"),
    ("resampling", "`Audio` resamples or needs FFmpeg", r"16000 Hz.*CIRCUITS|no FFmpeg"),
    ("extractor-by-hand", "the extractor only standardises", r"ours: 0\.00000"),
    ("stereo", "stereo is taken for a batch", r"→ 2 clips.*→ 28822 clips"),
    ("encoded", "the command's true rate is higher, so it sounds too slow", r"recorded at 22,050 Hz"),
    ("no-format", "lists collate badly", r"list of 16,000.*\[32, 16000\]"),
    ("attention-mask", "the mask does harm", r"is False.*False.*BUSY NOW.*True  '(?!ALL CIRC)"),
    ("audio-loader", "the recipe gives one second of each clip", r"'input_values': \(\d+, 16000\)"),
    ("log-mel", "the shortcut changes nothing", r"difference: 0\.000"),
    ("long-clip", "Whisper drops the end", r"identical: True"),
    ("review-rows", "03-review-count's right option is 15", r"^15 rows of fox"),
    ("review-pixels", "03-review-pixels's right option is 1.38", r"mode P .*pixel_values: 1\.38\b"),
    ("review-lengths", "03-review-truncated's right option is 16", r"^16 clips"),
    ("review-batch", "03-review-padding's right option is 21%", r"^21% of the batch"),
    ("review-batch", "with no mask, the padding is normalised too", r"no mask, 0% of"),
]  # fmt: skip
ON_SAMPLE = [
    ("report", "the report counts the classes", r"'english' \d+.*'spanish' \d+"),
    ("clip", "the rate is the clip's own", r"the clip: 8,000 Hz"),
]  # fmt: skip
ON_UNLIKE = [
    ("report", "the report counts the classes", r"42 rows.*'Anna' 19.*'Chloé' 9"),
    ("listen", "the player has the clip's own rate", r"at 44,100 Hz"),
    ("clip", "the rate is the clip's own", r"the clip: 44,100 Hz"),
    ("audio-loader", "the recipe passes the labels on", r"\(32, 16000\), 'labels': \(32,\)"),
]  # fmt: skip
