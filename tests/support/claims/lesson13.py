CLAIMS = [
    ("torch.profiler.profile(", "the profiler sees no operation in a worker", r"=0: sees the collating: True.*DataLoader.*=1: sees the collating: False.*DataLoader"),
    ("profiler.output_text(unicode", "pyinstrument names a transform by its class", r"Denoise\.__call__"),
    ("first.is_shared()", "a worker's batch is in shared memory", r"in shared memory: True"),
    ("one_batch =", "uint8 takes a quarter", r"2,466 MB.*617 MB"),
    ("diagnose(shuffled", "the loader is healthy, and its transform is named", r"No fault found.*transform: Denoise"),
    ("profile_loader(loaders", "the recipe finds the read", r"Photos\.read"),
    ("shorter_sides = ", "13-review-draft has the right answer", r"^94 boxes allow"),
    ("class_weights = ", "13-review-sampler has the right answer", r"gets 13% of"),
    ("in_compose = ", "13-review-stacks has the right answer", r"compose is 50%"),
    ("mean_wall, mean_cpu = ", "13-review-workers has the right answer", r"^7 workers are enough"),
]  # fmt: skip
