WRONG = {
    "02-normalise": [
        ("batch / 255", "batch", "Rescale to 0..1"),
        (".reshape(3, 1, 1)", "", "line up with the width"),
        ("(batch / 255 - mean) / std", "batch / 255 / std - mean", "differ from the processor's"),
        ("(batch / 255 - mean) / std", "torch.stack([(x / 255 - mean) / std for x in batch])", "still loop"),
    ],
    "02-undo": [
        (".round()", "", "off by one"),
        ("pixel_values * std + mean", "(pixel_values + mean) * std", "Undo the last step first"),
        (" * 255", "", "black"),
    ],
    "02-map": [
        ("[0]", "", "Your batch is (8, 1, 3, 224, 224), but should be (8, 3, 224, 224): the processor already adds a batch axis"),
        (', return_tensors="pt")["pixel_values"][0]', ')["pixel_values"]', "already adds a batch axis"),
        ('{"pixel_values"', '{"pixels"', "no `pixel_values`"),
    ],
    "02-resnet": [
        ("BICUBIC", "BILINEAR", "blend bilinearly"),
        (", 256,", ", [256, 256],", "squeezed"),
        (", 256,", ", 224,", "You resized to 224"),
    ],
}  # fmt: skip

RIGHT = {}
