WRONG = {
    "04-flat-list": [
        ('features=Features(pixels=vector, label=dataset.features["label"]),', "", "not a vector of fixed length"),
        ('dataset.features["label"]', 'Value("int64")', "lost its class names"),
        ("]).reshape(784)", "]).T.reshape(784)", "values differ"),
        ('remove_columns="image",', "", "still a column"),
    ],
    "04-gather": [
        ("return batch", "return batch[np.argsort(chunks)]", "wrong order"),
        (", views[0].dtype", "", "dtype float64"),
        ("view[rows[here]]", "views[0][rows[here]]", "wrong rows"),
        ("return batch", "return np.concatenate(views)[indices]", "copy the whole dataset"),
        ("return batch", "return np.stack([views[c][r] for c, r in zip(chunks, rows)])", "still loop"),
    ],
    "04-pay-off": [
        (" + 1", "", "still behind"),
        ("int(convert // (before - after)) + 1", "int(np.ceil(convert / (before - after)))", "only level"),
        ("after >= before", "after == before", "never pays"),
    ],
}  # fmt: skip

RIGHT = {}
