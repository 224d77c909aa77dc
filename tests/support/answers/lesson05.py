WRONG = {
    "05-bytes": [
        ("4 * lists + ", "", "Add the offsets"),
        ("lists, count = 0, 1", "lists, count = -1, 1", "4 short"),
        ("4 * lists", "itemsize * lists", "4 bytes for each list"),
    ],
    "05-jpeg": [
        ("image.thumbnail((side, side))", "image = image.resize((side, side))", "Keep the proportions"),
        ('.convert("RGB")', "", "Convert it to RGB"),
        ('{"bytes": file.getvalue(), "path": None}', "image", "would be stored as PNG"),
    ],
    "05-unused": [
        ("cache-*.arrow", "*.arrow", "the original table"),
        ('Path(file["filename"])', 'file["filename"]', "the first dataset uses"),
        ("dataset.cache_files", "dataset.cache_files[:1]", "It has two"),
    ],
}  # fmt: skip

RIGHT = {}
