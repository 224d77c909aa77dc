from claims.patterns import shrinks

CLAIMS = [
    ("few.set_transform", "transforms run on the CPU", r"process (\d+),.*=0: \['cpu, process \1'\].*: \['cpu, process (?!\1')"),
    ("def same(", "a seed fixes the run, not the epoch", r"True.*False.*True"),
    ("constant = ", "the model learns", shrinks(r"error ([\d.]+)", 1.5)),
]  # fmt: skip
