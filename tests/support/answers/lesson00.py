WRONG = {
    "00-collate": [
        ("torch.stack", "torch.cat", "need a new first axis"),
        ('torch.tensor([sample["label"] for sample in samples])', '[s["label"] for s in samples]', "type list, but should be a tensor"),
    ],
    "00-stopwatch": [
        ("statistics.median", "statistics.mean", "That is the mean"),
        ("    work()\n    seconds", "    seconds", "one call to warm up"),
        ("statistics.median", "min", "median of the timed calls"),
        ("range(repeats)", "range(repeats + 1)", "too often"),
    ],
    "00-speedup": [
        ("(waiting + working) / (waiting / loader_gain + working)", "loader_gain", "loader's gain"),
        ("waiting / loader_gain + working", "working", "That is the ceiling"),
        ("return (", "return 1 / (waiting + working) ** 2 * (waiting / loader_gain + working) ** 2 * (", "upside down"),
    ],
}  # fmt: skip

RIGHT = {}
