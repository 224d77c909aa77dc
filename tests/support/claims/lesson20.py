import re


def percents(output):
    return [int(number) for number in re.findall(r"(\d+)%", output)]


def narrows(output):
    low, high, _, _, last_low, last_high = percents(output)
    return last_high - last_low <= (high - low) / 5


def copies_are_recognised(output):
    before, after, _, _, honest, leaky = percents(output)
    return after == 100 > before and leaky > honest


CLAIMS = [
    ("bootstrap", "a hundred times the images narrow the range", narrows),
    ("pairs", "the copies are found, and nothing else", r"^(\d+) of our \1 copies were found, and 0 other"),
    ("speakers", "a random split flatters a worthless model", lambda out: percents(out)[0] > 70 and 35 < percents(out)[1] < 50),
    ("label-maps", "shifted numbers ruin the score", lambda out: percents(out)[1] < percents(out)[0] / 2),
    ("augmented-validation", "diagnose finds both faults", r"^split-overlap: 3 validation.*\nrandom-validation[^\n]*\s*$"),
    ("serving", "the tensors show both mismatches", r"differs by +0\.0 .*\nBGR +differs by +(?!0\.0)\d.*\nno antialiasing +differs by +(?!0\.0)\d"),
]  # fmt: skip
ON_SAMPLE = [
    ("copies", "copies raise the score", copies_are_recognised),
    ("no-augmentation", "augmentation changes answers", r"and [1-9]\d* of the"),
]
ON_UNLIKE = [
    ("bootstrap", "a fifth is held out", r"^with +14 images"),
]
