CLAIMS = [
    ("collate_fn=chatty", "fetching is on demand", r"collate \[0, 1\]\s+train on.*sample 2"),
    ("exact, drafted = ", "draft changes little", r": [01]\.\d on average"),
    ("pickle.dumps(Chatty", "a fresh Python lacks the class", r"AttributeError.*Chatty"),
    ("rolling = ", "a generator of one's own repeats", r"(generator': \[[\d, ]+\])(, 'np[^\n]+).*\1(?!\2)"),
    ("grew by", "only the list is copied", r"by \d\d+ MB.*by \d MB|do not fork"),
]  # fmt: skip
