import re


def only_the_second_loses(output):
    times = [(float(a), float(b)) for a, b in re.findall(r"([\d.]+) → +([\d.]+)", output)]
    return [after > 1.05 * before for before, after in times] == [False, True, False]


CLAIMS = [
    ("lanes", "item() makes a step of 30 ms take about 40", r"A simulation. A step takes 4[01]\.\d ms, against 30\.0"),
    ("situations", "only the second situation loses much", only_the_second_loses),
    ("syncs", "the step has all five kinds of wait", r"copies to the GPU.*inside: torchvision.*Python's numbers.*boolean mask.*tests a value.*reads a value"),
    ("quick-step", "the quick step has none", r"No waits were found"),
    ("never-trained", "a careless look ahead loses a batch", r"never trained on: \[\d+, \d+\]"),
    ("last-batch", "the last batch is announced one early", r"\[False, False, False, True\]\n.*\[False, False, True, True\]"),
    ("recipe", "the recipe's position is exact", r"saved position: 16"),
    ("crops", "both ways give the same crops", r"differ by [0-3]\.\d of 255"),
    ("log-mel", "both equal the extractor", r"\[True, True\]"),
]  # fmt: skip
ON_SAMPLE = [("crops", "plain JPEGs are left to the device", r"^32 of 32 files")]
ON_UNLIKE = [("crops", "plain JPEGs are left to the device", r"^32 of 32 files")]
