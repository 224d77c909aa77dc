"""Plausible mistakes: an edit to the lesson's solution, and what the check must say of it."""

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
    "01-features": [
        ("ClassLabel(names=names)", 'Value("string")', "one type keeps both"),
        ("float32", "float64", "32-bit"),
        ("Image()", "Image", "Call it"),
    ],
    "01-count": [
        ('dataset["label"][:]', 'row["label"] for row in dataset', "You decoded an image"),
        ('.names)}', '.names) if counts[number]}', "'dodo' is missing"),
        ("{name: counts", "{number: counts", "should be the class names"),
        ('dataset["label"][:]', 'dataset.data["label"].to_pylist()', "You count"),
    ],
    "01-balanced": [
        ("<= n", "< n", "you kept 2 of 5"),
        ("select(rows)", 'select(rows).sort("label")', "original order"),
        ("dataset.select(rows)", "dataset[rows]", "You decoded an image"),
    ],
    "01-buffer": [
        ("    yield from buffer", "", "never came out"),
        ("len(buffer) < size", "True", "held 200 rows"),
        ("rng.randrange", "random.randrange", "Use only `rng`"),
        ("    rng.shuffle(buffer)\n", "", "Mix what is left"),
    ],
    "02-normalise": [
        ("batch / 255", "batch", "Rescale to 0..1"),
        (".reshape(3, 1, 1)", "", "line up with the width"),
        ("(batch / 255 - mean) / std", "batch / 255 / std - mean", "differ from the processor's"),
        ("(batch / 255 - mean) / std", "torch.stack([(x / 255 - mean) / std for x in batch])", "still loop"),
    ],
    "02-undo": [
        (".round()", "", "off by one"),
        ("pixel_values * std + mean", "(pixel_values + mean) * std", "Undo the last step first"),
        (" * 255", "", "black"),
    ],
    "02-map": [
        ("[0]", "", "Your batch is (8, 1, 3, 224, 224), but should be (8, 3, 224, 224): the processor already adds a batch axis"),
        (', return_tensors="pt")["pixel_values"][0]', ')["pixel_values"]', "already adds a batch axis"),
        ('{"pixel_values"', '{"pixels"', "no `pixel_values`"),
    ],
    "02-resnet": [
        ("BICUBIC", "BILINEAR", "blend bilinearly"),
        (", 256,", ", [256, 256],", "squeezed"),
        (", 256,", ", 224,", "You resized to 224"),
    ],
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
    "05-bytes": [
        ("4 * lists + ", "", "Add the offsets"),
        ("lists, count = 0, 1", "lists, count = -1, 1", "4 short"),
        ("4 * lists", "itemsize * lists", "4 bytes for each list"),
    ],
    "05-jpeg": [
        ("image.thumbnail((side, side))", "image = image.resize((side, side))", "Keep the proportions"),
        ('.convert("RGB")', "", "Convert it to RGB"),
        ('{"bytes": file.getvalue(), "path": None}', "image", "would be stored as PNG"),
    ],
    "05-unused": [
        ("cache-*.arrow", "*.arrow", "the original table"),
        ('Path(file["filename"])', 'file["filename"]', "the first dataset uses"),
        ("dataset.cache_files", "dataset.cache_files[:1]", "It has two"),
    ],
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
    "07-gain": [
        ("[len(batch)] +", "[1] +", "shares one factor"),
        ("rand(shape,", "rand(len(batch),", "varies within a sample"),
        (", device=batch.device", "", "mix devices"),
        ("(high - low)", "high", "your factors run"),
    ],
    "07-together": [
        ("torch.where(coins, masks", "torch.where(torch.rand(coins.shape) < 0.5, masks", "no longer fit"),
        ("len(images), 1, 1", "1, 1, 1", "shares one coin"),
        ("flip(-1)", "flip(-2)", "left to right"),
    ],
    "07-erase": [
        ("tops, lefts, size)", "lefts, tops, size)", "swapped the axes"),
        ("< size", "<= size", "one pixel too large"),
        ("masked_fill(", "masked_fill_(", "changed its input"),
        ("    down =", "    int(tops[0])\n    down =", "Python reads a tensor's values"),
    ],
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
    "09-frame": [
        ('"<Q"', '">Q"', "lowest first"),
        ("checksum(length)", "checksum(payload)", "the 8 length bytes"),
        ('"<Q"', '"<I"', "adds 12 bytes"),
    ],
    "09-index": [
        ("(offset, size))", "(offset, size - 16))", "includes the frame"),
        ("file.seek(offset)", "file.read(size - 8)", "you read the payloads"),
        ("(offset, size))", "(offset + 12, size))", "where a record starts"),
    ],
    "09-shard": [
        ("count * rank // ranks, count * (rank + 1) // ranks", "count // ranks * rank, count // ranks * (rank + 1)", "Nobody reads the records [224]"),
        ("count * rank // ranks, count * (rank + 1) // ranks", "rank, count, ranks", "unbroken run"),
    ],
    "10-flat-loss": [
        ("processor(images,", "processor(images / 255,", "still all but blank"),
        ("processor(images,", "processor(images, do_rescale=False,", "nothing rescales"),
        ('processor(images, return_tensors="pt")["pixel_values"]', "images / 127.5 - 1", "as `processor` says"),
    ],
    "10-cached": [
        ("images.float() / 255", "v2.functional.to_dtype(images, scale=True)", "still black"),
        ("/ 255", "/ images.max()", "Only 255 should become 1"),
    ],
    "10-stops": [
        (".clamp(min=1e-6)", "", "not finite"),
        ("floats.std(**each).clamp(min=1e-6)", "floats.std()", "Each ordinary picture"),
    ],
    "10-speech": [
        ("rate, wanted)", "wanted, wanted)", "as 880 Hz"),
        ("rate, wanted)", "8000, wanted)", "In a file at 22,050 Hz"),
    ],
    "10-lean": [
        ("torch.stack([v2.RandomRotation(40)(image) for image in images / 255])", "v2.RandomRotation(40)(images / 255)", "all alike"),
        ("RandomRotation(40)", "RandomRotation((0, 40))", "not by -40° to 40°"),
        ("images / 255", "images.float()", "scaled to 0..1"),
    ],
    "10-noise": [
        ("torch.randn_like(batch)", "torch.randn(batch.shape, generator=torch.Generator().manual_seed(0))", "only 8 of 32"),
        ("0.1 * torch.randn_like(batch)", "torch.randn_like(batch)", "not 0.5 ± 0.1"),
    ],
    "10-stream": [
        ("rows[worker.id :: worker.num_workers]", "rows", "come more than once"),
        ("worker.id :: worker.num_workers", "worker.id * 21 : worker.id * 21 + 21", "1 of 64 samples are never seen"),
        (" if worker else rows", "", "AttributeError"),
    ],
    "10-ranks": [
        ("DataLoader(dataset, 8)", "DataLoader(dataset, 8, sampler=DistributedSampler(dataset, ranks, rank))", "32 of 64 samples are never seen"),
        ("num_processes=ranks, process_index=rank", "num_processes=1, process_index=0", "come more than once"),
    ],
    "11-groups": [
        ("    everyone =", "    groups = range(len(groups))\n    everyone =", "that is the leak"),
        ("rng.sample", "random.sample", "Use only it"),
        ("round(share *", "round((1 - share) *", "Is the test list second"),
    ],
    "11-plan": [
        ('plans[name]["once"] + ', "", "count the time `once`"),
        ("<= free_bytes", "< free_bytes", "exactly the free bytes"),
    ],
    "11-recall": [
        ("guesses[labels == n]", "labels[guesses == n]", "divided by the guesses"),
        ("labels.unique().tolist()", "range(len(names))", "Leave it out"),
    ],
}  # fmt: skip
