CLAIMS = [
    ("the clip: ", "the model has a rate of its own", r"the model: 16,000 Hz"),
    ("tone = torch.sin", "only the default filter leaves much of an alias", r"default.* 7,000 Hz, with 1\d\.\d%.*wider.* with [01]\.\d%"),
    ("as stored:", "the prompt's rate is not the model's", r"recorded at 8,000 Hz"),
    ("as stored:", "only resampled speech is read", r"stored: '(?!ALL).*'ALL CIRCUITS ARE BUSY"),
    ("resampling = ", "`Audio` resamples or needs FFmpeg", r"16000 Hz.*CIRCUITS|no FFmpeg"),
    ("ours = (at_16k", "the extractor only standardises", r"ours: 0\.00000"),
    ("stereo = ", "stereo is taken for a batch", r"→ 2 clips.*→ 28822 clips"),
    ("listen(encoded", "the command's true rate is higher, so it sounds too slow", r"recorded at 22,050 Hz"),
    ("no format:", "lists collate badly", r"list of 16,000.*\[32, 16000\]"),
    ("for masked in", "the mask does harm", r"is False.*False.*BUSY NOW.*True  '(?!ALL CIRC)"),
    ("iter(audio_loader(", "the recipe gives one second of each clip", r"'input_values': \(\d+, 16000\)"),
    ("def full_log_mel", "the shortcut changes nothing", r"difference: 0\.000"),
    ("long_clip = ", "Whisper drops the end", r"identical: True"),
    ("rows of fox", "03-review-count's right option is 15", r"^15 rows of fox"),
    ("survey_pixels = ", "03-review-pixels's right option is 1.38", r"mode P .*pixel_values: 1\.38\b"),
    ("survey_lengths = ", "03-review-truncated's right option is 16", r"^16 clips"),
    ("survey_batch = ", "03-review-padding's right option is 21%", r"^21% of the batch"),
    ("survey_batch = ", "with no mask, the padding is normalised too", r"no mask, 0% of"),
]  # fmt: skip
ON_SAMPLE = [
    ("splits.report", "the report counts the classes", r"'english' \d+.*'spanish' \d+"),
    ("the clip: ", "the rate is the clip's own", r"the clip: 8,000 Hz"),
]  # fmt: skip
ON_UNLIKE = [
    ("splits.report", "the report counts the classes", r"42 rows.*'Anna' 19.*'Chloé' 9"),
    ("listen(samples", "the player has the clip's own rate", r"at 44,100 Hz"),
    ("the clip: ", "the rate is the clip's own", r"the clip: 44,100 Hz"),
    ("iter(audio_loader(", "the recipe passes the labels on", r"\(32, 16000\), 'labels': \(32,\)"),
]  # fmt: skip
