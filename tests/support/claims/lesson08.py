import re

from claims.patterns import numbers


def one_model(text):
    sums = re.findall(r"sum of weights (\S+)", text)
    return len(sums) == 2 and sums[0] == sums[1] and re.search(r"on (\d+) of \1 rows", text)


def learnt(text):
    return min(numbers(r"accuracy ([\d.]+)%", text)) > 65 and "on 2000 of 2000" in text


def shuffled_and_dealt(text):
    ids = [int(n) for line in re.findall(r"shuffled:(.*)", text) for n in re.findall(r"\d+", line)]
    return sorted(ids) == list(range(16))


def nothing_is_repeated(text):
    ids = [int(n) for line in re.findall(r"training:(.*)", text) for n in re.findall(r"\d+", line)]
    return sorted(ids) == list(range(10)) and "[8.0, 10.0]" in text


CLAIMS = [
    ("who", "batches are dealt in turn", r"0 \| 16 samples: \[\[0, 1, 2, 3\], \[8,"),
    ("who", "no shuffled sample comes twice", shuffled_and_dealt),
    ("who", "the tail is filled", r"\[8, 9, 0, 1\].*\[2, 3, 4, 5\]"),
    ("evaluate", "one way is right", r"87\.5%.*87\.5%.*80\.0%"),
    ("distributed-sampler", "half is lost", r"Never seen: \[(\d+, ){7}\d+\]"),
    ("real-data", "the ranks train one model", one_model),
    ("two-nodes", "the nodes train one model", one_model),
    ("two-nodes", "each node prints the accuracy", r"0 \| test accuracy.*1 \| test accuracy"),
    ("schedule", "only the count before prepare falls all the way", r"16 steps, .* 1\.00 .* 0\.04\n.* 8 steps, .* 1\.00 .* 0\.00 .* 0\.85"),
    ("recipe", "the recipe repeats nothing", nothing_is_repeated),
    ("streams", "both ways lose half", r"(both +\[\[[\d, ]+\]\].*){2}"),
    ("streams", "only rank 0 maps", r"0 \| I ran the map(?!.*I ran)"),
]  # fmt: skip

ON_SAMPLE = [
    ("real-data", "the ranks learn", learnt),
    ("two-nodes", "the nodes learn", learnt),
]
