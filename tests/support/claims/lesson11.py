from claims.patterns import numbers


def accurate(text):
    return min(numbers(r"accuracy ([\d.]+)% on 56 ", text), default=0) >= 85


CLAIMS = [
    ("before = diagnose(", "the plain loader is healthy", r"No fault found"),
    ("plans = {", "inputs take far more room", r"inputs +1\d\d\.\d MB.*embeddings +0\.\d MB"),
    ("drift = ", "the two heads are alike", r"at most 0\.00\d+, and 56 of 56"),
    ("final, everything =", "the model has learnt", accurate),
    ("data.save_to_disk", "the script learns as well", accurate),
    ("fine_tune(remove_unused_columns=False)", "Trainer trains", r"train_loss"),
]  # fmt: skip
