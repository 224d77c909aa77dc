CLAIMS = [
    ("as stored:", "only resampled speech is read", r"stored: '(?!ALL).*'ALL CIRCUITS ARE BUSY"),
    ("resampling = ", "`Audio` resamples or needs FFmpeg", r"16000 Hz.*CIRCUITS|no FFmpeg"),
    ("ours = (at_16k", "the extractor only standardises", r"ours: 0\.00000"),
    ("stereo = ", "stereo is taken for a batch", r"→ 2 clips.*→ 28822 clips"),
    ("no format:", "lists collate badly", r"list of 16,000.*\[32, 16000\]"),
    ("for masked in", "the mask does harm", r"is False.*False.*BUSY NOW.*True  '(?!ALL CIRC)"),
    ("def full_log_mel", "the shortcut changes nothing", r"difference: 0\.000"),
    ("long_clip = ", "Whisper drops the end", r"identical: True"),
]  # fmt: skip
