from claims.patterns import numbers


def one_accuracy(text):
    accuracies = numbers(r"accuracy ([\d.]+)%", text)
    return len(accuracies) == 7 and min(accuracies) > 55 and max(accuracies) - min(accuracies) < 0.2


CLAIMS = [
    ("matrices", "the first map makes an Array2D", r"^Array2D"),
    ("squeezed", "the second map makes a flat list", r"^List\(Value"),
    ("still-2d", "this one stays an Array2D", r"^Array2D"),
    ("race", "every loader reaches the same accuracy", one_accuracy),
    ("recipe", "the recipe gives grey images", r"\b8 batches.*\(208, 1, 28, 28\)"),
    ("first-ten", "a Subset gives its own rows", r"^\[\[\d, \d, \d, \d\], \[\d, \d, \d, \d\], \[\d, \d\]\]$"),
    ("inferred-type", "map infers nested lists", r"List\(List\(List.*Array3D"),
    ("read-as", "the torch format widens bytes", r"as torch\.int64.*torch\.uint8"),
    ("map-again", "tensors turn back into images", r"^Image.*ImageFile"),
]  # fmt: skip

ON_SAMPLE = [
    ("race", "each model has trained for four epochs", r"(accuracy 6\d\.\d%.*){7}"),
]  # fmt: skip
