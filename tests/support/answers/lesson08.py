WRONG = {
    "08-steps": [
        (" + per_step - 1", "", "partly full step counts"),
        ("batch_size * ranks", "batch_size", "ranks step together"),
        ("steps * per_step - n_samples", "n_samples % per_step", "16 samples between them"),
    ],
    "08-deal": [
        ("list(range(n_samples))", "list(range(n_samples))[rank::ranks]", "whole batches of neighbours"),
        ("ids[start : start + batch_size]", "list(range(start, start + batch_size))", "do not exist"),
        ("rank::ranks", "::ranks", "Accelerate gives it"),
    ],
    "08-reorder": [
        ("[:n_samples]", "", "repeats that filled the last step"),
        ("zip(*saved)", "saved", "the order is not"),
        ("[:n_samples]", ".unique()", "same prediction"),
    ],
}  # fmt: skip

RIGHT = {}
