CLAIMS = [
    ("torch-profiler", "the profiler sees no operation in a worker", r"=0: sees the collating: True.*DataLoader.*=1: sees the collating: False.*DataLoader"),
    ("sampling-profile", "pyinstrument names a transform by its class", r"Denoise\.__call__"),
    ("shared-memory", "a worker's batch is in shared memory", r"in shared memory: True"),
    ("one-batch", "uint8 takes a quarter", r"2,466 MB.*617 MB"),
    ("diagnose", "the loader is healthy, and its transform is named", r"No fault found.*transform: Denoise"),
    ("profile-loader", "the recipe finds the read", r"Photos\.read"),
    ("shorter-sides", "13-review-draft has the right answer", r"^94 boxes allow"),
    ("class-weights", "13-review-sampler has the right answer", r"gets 13% of"),
    ("in-compose", "13-review-stacks has the right answer", r"compose is 50%"),
    ("wall-and-cpu", "13-review-workers has the right answer", r"^7 workers are enough"),
]  # fmt: skip
