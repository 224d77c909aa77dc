import re


def only_the_own_generator_repeats(text):
    rolls = re.findall(r"(.+?) +epoch 1: (\[.*?\]) +epoch 2: (\[.*?\])", text)
    repeats = {name: first == second for name, first, second in rolls}
    return repeats == {"own generator": True, "np.random": False, "fresh generator": False}


def one_free_core_is_explained(text):
    return text.startswith("Cores free at the moment: 1 of") == ("may be no faster" in text)


CLAIMS = [
    ("verbose-collate", "fetching is on demand", r"collate \[0, 1\]\s+train on.*sample 2"),
    ("free-cores", "a busy machine is told what to expect", one_free_core_is_explained),
    ("pickled", "a fresh Python lacks the class", r"AttributeError.*Verbose"),
    ("dice", "only a generator of one's own repeats", only_the_own_generator_repeats),
    ("memory-growth", "only the list is copied", r"by \d\d+ MB.*by \d MB|do not fork"),
    ("icon-edits", "only invert keeps the Array3D", r"^invert +Array3D.*\nscale +List.*\nred +List"),
    ("previews", "the previews would take 8.6 GB", r"scans: 8\.6 GB"),
    ("reduced-count", "draft reduces 12 of the scans", r"^12 of 24 files"),
]  # fmt: skip

ON_SAMPLE = [
    ("report", "the classes are shown", r"planetary_nebula"),
    ("draft", "draft changes little", r": [01]\.\d on average"),
]

ON_UNLIKE = [
    ("report", "the classes are the folder's", r"grüner Balken"),
    ("draft", "draft changes little", r": [01]\.\d on average"),
]
