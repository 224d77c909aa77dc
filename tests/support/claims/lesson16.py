CLAIMS = [
    ('"XYWH, taken for XYXY"', "only converted boxes fit their masks", r"XYXY: box fit 0\.[0-4].*converted: box fit (1\.00|0\.9)"),
    ('"plain tensors": lambda', "box_fit does not see what is left behind together", r"plain tensors: box fit (1\.00|0\.9)"),
    ("def separately", "only one call on tv_tensors keeps masks on their objects", r"tensors +mask fit 0\.[0-7].*calls +mask fit 0\.[0-7].*one call +mask fit (1\.00|0\.9)"),
    ("palette[0], palette[255]", "only a Mask keeps its classes", r"original +classes (\[.*?\])\n.*an image +classes (?!\1).*long\(\) +classes \[0\]\n.*Mask +classes \1"),
    ("ignore_index=255", "ignored pixels have no gradient", r"have no gradient: True"),
    ("wrapped = tv_tensors.wrap", "indexing loses the type", r"BoundingBoxes → Tensor → BoundingBoxes"),
    ("with expect_error(RuntimeError)", "ragged targets cannot be stacked", r"equal size"),
    ("torch.tensor([]).shape", "an empty list has the wrong shape", r"\(0,\) → \(0, 4\)"),
    ("detector = fasterrcnn", "a detector accepts the recipe's batch", r"'loss_classifier': \d"),
    ("def after_processor", "DETR's boxes are fractions of the padded image", r"padded image: box fit (1\.00|0\.9)"),
]  # fmt: skip
ON_SAMPLE = [
    ("def boxes_filtered", "filtering only the boxes leaves too many labels", r"boxes 3, labels 6.*boxes 3, labels 3"),
    ("detector = fasterrcnn", "one image of the batch has no object", r"each image: \[\d, \d, 0, \d\]"),
    ("def after_processor", "and not of the image itself", r"of the image: box fit 0\.[0-5]"),
]  # fmt: skip
