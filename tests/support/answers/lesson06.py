WRONG = {
    "06-collate": [
        ('[sample["boxes"] for sample in samples]', 'torch.cat([s["boxes"] for s in samples])', "should be a list"),
        ("in samples]}", 'in samples if len(sample["boxes"])]}', "even with no boxes"),
    ],
    "06-workers": [
        ("np.ceil", "np.round", "would not keep up"),
        ("int(np.ceil(fetch_ms / step_ms))", "fetch_ms // step_ms + 1", "One fewer"),
        ("), cores)", "), 999)", "more workers than there are cores"),
    ],
    "06-buckets": [
        ("    rng.shuffle(batches)\n", "", "Shuffle them at the end"),
        ("    rng.shuffle(indices)\n", "", "same batches"),
        ("10 * batch_size", "len(lengths)", "sorted the whole dataset"),
        (", key=lambda index: lengths[index]", "", "Sort by length"),
    ],
}  # fmt: skip

RIGHT = {}
