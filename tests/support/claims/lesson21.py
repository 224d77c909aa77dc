import re


def falls(pattern):
    def holds(output):
        first, second = (int(number) for number in re.findall(pattern, output))
        return second < first

    return holds


CLAIMS = [
    ("tile_viewer(process", "by default an image becomes many tiles", r"(9|13|17) tile\(s\), (576|832|1088) image tokens"),
    ("for_generation = ", "training is the prompt, the answer and an end", r"training: +'(<\|im_start\|>.*Assistant:) .*<end_of_utterance>\\n'\ngeneration: '\1'"),
    ("marked as the answer", "the library's option marks nothing", r"answer: 0\s*$"),
    ("of what counts", "the answers are a small part of a copy", r"input_ids +the answers are +1?\d%.*only the answer +the answers are 100%"),
    ("[tokenizer.decode(labels", "each label is an answer and its end", r"^\[' [^<]+<end_of_utterance>',\s+' [^<]+<end_of_utterance>'\]"),
    ("tokens that count, in each row", "truncation removes an answer", r"\[\d+, 0\]"),
    ('print("pixel_values:"', "the tiles are padded", r"\(3, 2, 3, 512, 512\)"),
    ("· really:", "the count from the header is exact", r"counted: (\d+) · really: \1\b"),
    ("padding, at most", "batches by tokens pad less", falls(r"(\d+)% padding")),
    ("a crop loses", "buckets lose less than squares", falls(r"(\d+)% on average")),
    ("first_exhausted", "a mixture drops or repeats", r"yours +1\.0 times, +[456]% of.*yours (19|20|21)\.\d times, 100%"),
]  # fmt: skip
