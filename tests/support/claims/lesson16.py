import re


def reducing_ignores_more(output):
    plain, reduced = map(int, re.findall(r"255\], (\d+)% ignored", output))
    return 0 < plain < reduced


def the_same_box(output):
    numbers = [float(number) for number in re.findall(r"\d\.\d*", output.split("predicted")[1])]
    return all(abs(a - b) <= 0.021 for a, b in zip(numbers[:4], numbers[4:], strict=True))


CLAIMS = [
    ("box-formats", "only converted boxes fit their masks", r"XYXY: box fit 0\.[0-4].*converted: box fit (1\.00|0\.9)"),
    ("plain-tensors", "box_fit does not see what is left behind together", r"plain tensors: box fit (1\.00|0\.9)"),
    ("separately", "only one call on tv_tensors keeps masks on their objects", r"tensors +mask fit 0\.[0-7].*calls +mask fit 0\.[0-7].*one call +mask fit (1\.00|0\.9)"),
    ("palette", "only a Mask keeps its classes", r"original +classes (\[.*?\])\n.*long\(\) +classes \[0\]\n.*Mask +classes \1"),
    ("ignore-index", "ignored pixels have no gradient", r"have no gradient: True"),
    ("wrapped", "indexing loses the type", r"BoundingBoxes → Tensor → BoundingBoxes"),
    ("ragged", "ragged targets cannot be stacked", r"equal size"),
    ("empty", "an empty list has the wrong shape", r"\(0,\) → \(0, 4\)"),
    ("detector", "a detector accepts the recipe's batch", r"'loss_classifier': \d"),
    ("as-stored", "a conversion loses the classes", r"as stored: +(\[0, .*?\])\nconvert\(.L.\): +(?!\1)"),
    ("colours", "a colour mask needs its table", r"It holds colours.*both agree: True"),
    ("reduce-labels", "reduce_labels ignores the background", reducing_ignores_more),
    ("predicted", "padding does not move DETR's boxes", the_same_box),
    ("detr", "only targets that are made alone agree with DETR", r"one call: IoU with the prediction 0\.0.*alone: IoU with the prediction (1\.00|0\.[89])"),
]  # fmt: skip
ON_SAMPLE = [
    ("palette", "interpolation makes new classes", r"original +classes (\[.*?\])\n.*an image +classes (?!\1)"),
    ("filtered", "filtering only the boxes leaves too many labels", r"boxes 3, labels 6.*boxes 3, labels 3"),
    ("detector", "one image of the batch has no object", r"each image: \[\d, \d, 0, \d\]"),
]  # fmt: skip
