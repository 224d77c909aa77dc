WRONG = {
    "03-one-second": [
        ("resample(recording.mean(dim=1), rate, 16_000)", "recording.mean(dim=1)", "turns a tone of 440 Hz into"),
        ("recording.mean(dim=1)", "recording[:16_000].mean(dim=1)", "Resample before you cut"),
        ("recording.mean(dim=1)", "recording[:, 0]", "lost a channel"),
        ("dim=1", "dim=0", "not over time"),
    ],
    "03-pad": [
        ("return values, mask", "return values, 1 - mask", "inverted"),
        ("return values, mask", "return values, (values != 0).long()", "happen to be zero"),
        ("return values,", "return values.T,", "each clip should be a row"),
    ],
    "03-normalise": [
        ("values.sum(dim=1, keepdim=True) / count", "values.mean(dim=1, keepdim=True)", "do not count the padding"),
        (" * mask", "", "variance of"),
        (" + 1e-7", "", "silent clip gives NaN"),
    ],
    "03-pieces": [
        ("max(len(samples) - overlap, 1)", "len(samples)", "follows one that reached the end"),
        ("max(len(samples) - overlap, 1)", "len(samples) - size + 1", "are in no piece"),
        ("size - overlap)", "size)", "share 0 samples"),
    ],
}  # fmt: skip

RIGHT = {}
