from claims.patterns import numbers


def one_accuracy(text):
    accuracies = numbers(r"accuracy ([\d.]+)%", text)
    return len(accuracies) == 7 and min(accuracies) > 55 and max(accuracies) - min(accuracies) < 0.2


CLAIMS = [
    ("matrices, matrix_seconds", "the first map makes an Array2D", r"^Array2D"),
    ("squeezed, squeeze_seconds", "the second map makes a flat list", r"^List\(Value"),
    ("still_2d, _", "this one stays an Array2D", r"^Array2D"),
    ("results, models = ", "every loader reaches the same accuracy", one_accuracy),
    ("my_loader = ", "the recipe gives grey images", r"\b8 batches.*\(208, 1, 28, 28\)"),
    ("first_ten = ", "a Subset gives its own rows", r"^\[\[\d, \d, \d, \d\], \[\d, \d, \d, \d\], \[\d, \d\]\]$"),
    ("inferred = ", "map infers nested lists", r"List\(List\(List.*Array3D"),
    ("read as", "the torch format widens bytes", r"as torch\.int64.*torch\.uint8"),
    ("again = ", "tensors turn back into images", r"^Image.*ImageFile"),
]  # fmt: skip

ON_SAMPLE = [
    ("results, models = ", "each model has trained for four epochs", r"(accuracy 6\d\.\d%.*){7}"),
]  # fmt: skip
