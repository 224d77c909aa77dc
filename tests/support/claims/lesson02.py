from claims.patterns import shrinks

CLAIMS = [
    ("expected = processor(", "one image makes a batch", r"\[1, 3, 224, 224\]"),
    ("print(photo.size", "PIL and tensors give sizes in opposite orders", r"\(720, 480\).*\[3, 480, 720\]"),
    ("normalised - expected", "the steps by hand match", r": 0\.00000\d"),
    ('mapped.remove_columns("img")', "batches get a stray axis", r"\[8, 1, 3, 224, 224\]"),
    ("on_the_fly = ", "Swin takes the batch", r"\[8, 3, 224, 224\].*\[8, 1000\]"),
    ("ours = model(", "the logits agree", r": 0\.00\d"),
    ("for order, both in", "the transform erases the format", r"then transform: \{'pixel_values': 'Tensor', 'labels': 'int'\}"),
    ("for order, both in", "the format erases the transform", r"then format: (?!.*pixel_values).*'img': 'Tensor'"),
    ("twice = processor(", "the image collapses", r"twice: red from -2\.1[012] to -2\.1[012]"),
    ("variation = ", "the images look alike", shrinks(r"varies by ([\d.]+)", 2)),
    ("iter(image_loader(", "the recipe gives images and labels", r"\(32, 3, 224, 224\), 'labels': \(32,\)"),
]  # fmt: skip
ON_SAMPLE = [
    ("splits.report", "the report counts the classes", r"225 rows.*'galaxy' 83"),
    ("twice = processor(", "the image collapses", r"from -2\.12 to -2\.10"),
]  # fmt: skip
ON_UNLIKE = [
    ("splits.report", "the report counts the classes", r"71 rows.*'amber disc' 31.*'grüner Balken' 17"),
    ("as_camera_jpeg", "the titles are the folder's classes", r"amber disc|blue cross|grüner Balken"),
]  # fmt: skip
