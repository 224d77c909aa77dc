import ast
import re

from claims.patterns import numbers
from feedlab.widgets.quiz import all_quizzes
from unlike_folders import CLIP_CLASSES, IMAGE_CLASSES


def counts(text):
    return [ast.literal_eval(found) for found in re.findall(r"\{.*\}", text)]


def stratified(text):
    train, test = counts(text)
    whole = {name: train[name] + test[name] for name in train}
    fifths = all(abs(test[name] - count / 5) < 1 for name, count in whole.items())
    return whole in (IMAGE_CLASSES, CLIP_CLASSES) and fifths


def far_more_room(text):
    """Even as uint8, which is a quarter of the size."""
    _, inputs, embeddings = numbers(r"([\d.]+) MB", text)
    return inputs / 4 > 5 * embeddings and inputs > 0


def worth_one_sample(text):
    samples, worth = re.search(r"on (\d+) samples, each worth ([\d.]+)%", text).groups()
    return abs(100 / int(samples) - float(worth)) < 0.06


def accurate(text):
    return min(numbers(r"accuracy ([\d.]+)% on 56 ", text), default=0) >= 85


def right_option(quiz, pattern):
    """The output starts with the right option of a review's quiz."""

    def holds(text):
        (right,) = [
            o["text"] for o in all_quizzes()[f"11-review-{quiz}"]["options"] if o.get("right")
        ]
        return re.findall(f"^{pattern}", text) == [right]

    return holds


CLAIMS = [
    ("held-out", "every class is trained on", lambda text: all(counts(text)[0].values())),
    ("plans", "inputs take far more room", far_more_room),
    ("drift", "the two heads are alike", r"at most 0\.00\d+, and (\d+) of \1 "),
    ("final", "the cell says what a sample is worth", worth_one_sample),
    ("recipe", "a few rows already teach the head", lambda text: numbers(r"accuracy (\d+)%", text)[0] >= 60),
    ("new-folder", "reruns use one folder", r"capstone-1$"),
    ("save", "the script gives a command and a head", r"\$ .*classify\.py.*saved head-"),
    ("trainer", "Trainer trains", r"train_loss"),
    ("finite", "the review's count of NaNs is right", right_option("values", r"(\d+) of 960")),
    ("epoch-items", "the review's count of items is right", right_option("coverage", r"(\d+) different")),
    ("unseen", "the review's accuracy is right", right_option("leakage", r"(\d+%) on")),
    ("shop-recalls", "the review's class is right", right_option("recall", r"(.+) has the lowest")),
    ("shop-predictions", "the review's quiz quotes the accuracy", r"is 85%"),
]  # fmt: skip

ON_SAMPLE = [
    ("diagnose", "the plain loader is healthy", r"No fault found"),
    ("plans", "the sizes are sky's", r"inputs +1\d\d\.\d MB.*embeddings +0\.\d MB"),
    ("drift", "all the held-out rows agree", r"56 of 56"),
    ("final", "the model has learnt", accurate),
    ("save", "the script learns as well", accurate),
]  # fmt: skip

ON_UNLIKE = [
    ("load", "the report counts the classes", r"'amber disc' 31|'Anna' 19"),
    ("held-out", "a fifth of each class is held out", stratified),
    ("final", "it is judged on the held-out rows", r"on (15|9) samples"),
    ("save", "so is the script", r"on (15|9) samples"),
]  # fmt: skip
