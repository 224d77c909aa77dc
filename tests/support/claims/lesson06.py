import re


def only_the_own_generator_repeats(text):
    rolls = re.findall(r"(.+?) +epoch 1: (\[.*?\]) +epoch 2: (\[.*?\])", text)
    repeats = {way: first == second for way, first, second in rolls}
    return repeats == {"own generator": True, "np.random": False, "fresh generator": False}


def one_free_core_is_explained(text):
    return text.startswith("Cores free just now: 1 of") == ("may gain nothing" in text)


CLAIMS = [
    ("collate_fn=chatty", "fetching is on demand", r"collate \[0, 1\]\s+train on.*sample 2"),
    ("free = lab.free_cores()", "a busy machine is told what to expect", one_free_core_is_explained),
    ("pickle.dumps(Chatty", "a fresh Python lacks the class", r"AttributeError.*Chatty"),
    ("rolling = ", "only a generator of one's own repeats", only_the_own_generator_repeats),
    ("grew by", "only the list is copied", r"by \d\d+ MB.*by \d MB|do not fork"),
]  # fmt: skip

ON_SAMPLE = [
    ("loaded.report", "the classes are shown", r"planetary_nebula"),
    ("exact, drafted = ", "draft changes little", r": [01]\.\d on average"),
]

ON_UNLIKE = [
    ("loaded.report", "the classes are the folder's", r"grüner Balken"),
    ("exact, drafted = ", "draft changes little", r": [01]\.\d on average"),
]
