CLAIMS = [
    ("usual-resume", "the usual script loses and repeats five batches", r"code -?[1-9]\d*; .* step 5.*code 0; .* step 12.*40 lost and 40 repeated"),
    ("set-epoch", "the order follows the epoch alone", r"set_epoch: (\[.*?\]) \1\n.*\(1\): +(\[.*?\])\n.*\(2\): +(?!\2).*\(1\): +\2"),
    ("stateful", "only islice reads what it skips", r"islice +read 96 .*batches +read 56 .*Loader +read 56 .* 0 lost and 0 repeated"),
    ("stream", "a stream's state loses its buffer", r"state_dict: [1-9]\d* lost"),
    ("two-runs", "the samples are restored, and not the random numbers", r"same id: True\nsame pixels: False"),
    ("unstopped", "the recipe is exact, and reads nothing twice", r"same pixels: True\nread 56 samples to deliver 56"),
    ("seeded", "a place fixes all three generators", r"^\(0, 1, 5\)(.{18})\n\(0, 1, 6\)(?!\1).*\(0, 1, 5\)\1"),
    ("before-stop", "three ranks take the rest, and none is left idle", r"range\(12, 16\)\]\nstopped\n\[range\(16, 20\).*range\(39, 41\)\]"),
    ("two-ranks", "a kill during a save changes no weight", r"'partial', 'step-0+4'.*resumed from step-0+4.*bit for bit: True"),
    ("evaluate-stream", "only a rank's own share counts each sample once", r"prepared: 24\nown share: 21"),
]  # fmt: skip
