from itertools import cycle, groupby, islice

import torch


def unknown_by_sets(texts, vocabulary):
    joined = "".join(texts)
    return {c: joined.count(c) for c in set(joined) - set(vocabulary) - {" "}}


def fits_by_runs(samples, tokens):
    needed = sum(2 * len(list(run)) - 1 for _, run in groupby(tokens))
    return samples >= 400 + 320 * (needed - 1)


def labels_by_filling(sequences, start):
    rows = [[token for token in row if token != start] for row in sequences]
    labels = torch.full((len(rows), max(map(len, rows))), -100)
    for place, row in zip(labels, rows, strict=True):
        place[: len(row)] = torch.tensor(row)
    return labels


def deal_in_blocks(batches, rank, ranks):
    steps = -(-len(batches) // ranks)
    return list(islice(cycle(batches), rank * steps, (rank + 1) * steps))


WRONG = {
    "17-unknown": [
        (' and c != " "', "", "count the space"),
        ("for c in text if", "for c in set(text) if", "and not {'9': 3"),
        ("for c in text if", "for c in text.upper() if", "IT'S Me"),
    ],
    "17-fits": [
        ("len(tokens) + doubles", "len(tokens)", "need a blank between"),
        ("(samples - 400) // 320 + 1", "samples // 320", "is infinite there"),
        ("<=", "<", "is finite there"),
    ],
    "17-labels": [
        ("row[1:] if row[0] == start else row", "row[1:]", "but should be (2, 4)"),
        ("row + [-100]", "[token or -100 for token in row] + [-100]", "should become"),
        ("[-100]", "[50257]", "should become"),
        ("max(map(len, rows))", "max(map(len, sequences))", "your result is (2, 5)"),
    ],
    "17-deal": [
        (lambda batches, rank, ranks: batches[rank::ranks], "[4, 3] steps"),
        ("math.ceil(len(batches) / ranks)", "len(batches) // ranks", "no rank gets"),
        ("math.ceil(len(batches) / ranks)", "len(batches) // ranks + 1", "but 3 would be enough"),
    ],
}  # fmt: skip
RIGHT = {
    "17-unknown": [unknown_by_sets, ('c != " "', 'c not in " "')],
    "17-fits": [fits_by_runs, ("(samples - 400) // 320 + 1", "(samples - 80) // 320")],
    "17-labels": [labels_by_filling, ("row[1:] if row[0] == start else row", "row[row[0] == start :]")],
    "17-deal": [deal_in_blocks, ("(rank + step * ranks) % len(batches)", "min(rank + step * ranks, len(batches) - 1)")],
}  # fmt: skip
