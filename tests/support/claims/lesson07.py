from claims.patterns import shrinks

CLAIMS = [
    ("set-transform", "transforms run on the CPU", r"process (\d+),.*=0: \['cpu, process \1'\].*: \['cpu, process (?!\1')"),
    ("same-draws", "a seed fixes the run, not the epoch", r"True.*False.*True"),
    ("baseline", "the model learns", shrinks(r"error ([\d.]+)", 1.5)),
    ("baseline", "each run starts from an untrained model", shrinks(r"epoch .*error ([\d.]+)", 1.5)),
    ("same-values", "converting last changes no value", r"values: True"),
    ("masks", "only the single steps share a draw by default", r"steps +1 .*True +4 .*SpecAugment +4 "),
]  # fmt: skip
