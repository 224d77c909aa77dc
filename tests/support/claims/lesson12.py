import re


def the_boxes_agree(text):
    theirs, ours = ([*map(float, re.findall(r"\d+\.\d+", line))] for line in text.split("\n")[:2])
    return len(ours) == 3 and all(abs(a / b - 1) < 0.05 for a, b in zip(theirs, ours, strict=True))


def the_pixels_are_within_tolerance(text):
    found = re.findall(r"decoded (.+): mean ([\d.]+), largest (\d+)", text)
    return any(kind == "smaller" for kind, *_ in found) and all(
        float(mean) < 4 if kind == "smaller" else int(largest) <= 2 for kind, mean, largest in found
    )


def the_classes_are_drawn_alike(text):
    counts = [int(count) for count in re.findall(r"drawn +(\d+) times", text)]
    mean = sum(counts) / len(counts)
    return all(abs(count - mean) < 3 * mean**0.5 for count in counts)


def some_files_are_missed(text):
    seen, files = re.search(r"saw (\d+) of the (\d+)", text).groups()
    return int(seen) < int(files)


def it_learns(text):
    baseline, *epochs = map(int, re.findall(r"(\d+)%", text))
    return max(epochs) >= baseline + 15


def smaller_images_are_enlarged_more(text):
    to_224, to_128 = ([*map(int, re.findall(rf"(\d+)% to {size}", text))] for size in (224, 128))
    return to_224 == sorted(set(to_224), reverse=True) and to_128[0] < to_224[0]


CLAIMS = [
    ("stock-stages", "a crop of floats has 602 kB", r"normalise: float32 \(3, 224, 224\) 602 kB"),
    ("boxes", "both rules draw the same boxes", the_boxes_agree),
    ("gaps", "the pixels are within the tolerance", the_pixels_are_within_tolerance),
    ("augmented-stages", "a crop of bytes has 151 kB", r"RandAugment: uint8 \(3, 224, 224\) 151 kB"),
    ("mixes", "labels become rows of floats", r"\((\d+),\) → \(\1, \d+\) torch.float32"),
    ("sampler", "the classes are equally probable", the_classes_are_drawn_alike),
    ("sampler", "an epoch misses some files", some_files_are_missed),
    ("settings", "the checkpoint differs from stock", r"'crop_pct': 0.95,\s+'interpolation': 'bicubic'"),
    ("shared-dataset", "training loses its augmentation", r"both: True\s+training is still random: False"),
    ("recipe", "Mix replaces the labels", r"'soft_labels': \(16, 4\)\}\n.*'labels': \(16,\)"),
    ("cache", "twice the side takes four times the space", r"at 256: 26\d kB.*at 512: 1,0[45]\d kB"),
    ("enlarged", "the cache enlarges more boxes", smaller_images_are_enlarged_more),
]  # fmt: skip

ON_SAMPLE = [
    ("files", "the test split is used", r"225 files to train on, and 56"),
    ("soft-labels", "labels have two shares", r"\d+% galaxy \+ \d+% nebula"),
    ("fine-tune", "the model learns", it_learns),
]

ON_UNLIKE = [
    ("files", "a fifth is held out", r"57 files to train on, and 14"),
    ("soft-labels", "labels have two shares", r"\d+% blue cross \+ \d+% grüner Balken"),
    ("fine-tune", "the model learns", it_learns),
]
