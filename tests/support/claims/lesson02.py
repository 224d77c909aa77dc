from claims.patterns import shrinks

CLAIMS = [
    ("processor-output", "one image makes a batch", r"\[1, 3, 224, 224\]"),
    ("exif-size", "PIL and tensors give sizes in opposite orders", r"\(720, 480\).*\[3, 480, 720\]"),
    ("by-hand", "the steps by hand match", r": 0\.00000\d"),
    ("mapped-column", "batches get a stray axis", r"\[8, 1, 3, 224, 224\]"),
    ("on-the-fly", "Swin takes the batch", r"\[8, 3, 224, 224\].*\[8, 1000\]"),
    ("model-output", "the logits agree", r": 0\.00\d"),
    ("resize-order", "the transform erases the format", r"then transform: \{'pixel_values': 'Tensor', 'labels': 'int'\}"),
    ("resize-order", "the format erases the transform", r"then format: (?!.*pixel_values).*'img': 'Tensor'"),
    ("rescaled-twice", "the image collapses", r"twice: red from -2\.1[012] to -2\.1[012]"),
    ("variation", "the images look alike", shrinks(r"varies by ([\d.]+)", 2)),
    ("image-loader", "the recipe gives images and labels", r"\(32, 3, 224, 224\), 'labels': \(32,\)"),
]  # fmt: skip
ON_SAMPLE = [
    ("report", "the report counts the classes", r"225 rows.*'galaxy' 83"),
    ("rescaled-twice", "the image collapses", r"from -2\.12 to -2\.10"),
]  # fmt: skip
ON_UNLIKE = [
    ("report", "the report counts the classes", r"71 rows.*'amber disc' 31.*'grüner Balken' 17"),
    ("camera-jpeg", "the titles are the folder's classes", r"amber disc|blue cross|grüner Balken"),
]  # fmt: skip
