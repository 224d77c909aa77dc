import re


def falls(pattern):
    def holds(output):
        first, second = (int(number) for number in re.findall(pattern, output))
        return second < first

    return holds


CLAIMS = [
    ("tiles", "by default an image becomes many tiles", r"(9|13|17) tile\(s\), (576|832|1088) image tokens"),
    ("template", "training is the prompt, the answer and an end", r"training: +'(<\|im_start\|>.*Assistant:) .*<end_of_utterance>\\n'\ngeneration: '\1'"),
    ("answer-mask", "the library's option marks nothing", r"mark: False\n.*answer: 0\s*$"),
    ("loss-shares", "the answers are a small part of a copy", r"input_ids +the answers are +1?\d%.*only the answer +the answers are 100%"),
    ("labels", "each label is an answer and its end", r"^\[' [^<]+<end_of_utterance>',\s+' [^<]+<end_of_utterance>'\]"),
    ("truncation", "truncation removes an answer", r"\[\d+, 0\]"),
    ("pixels", "the tiles are padded", r"\(3, 2, 3, 512, 512\)"),
    ("token-counts", "the count from the header is exact", r"counted: (\d+) · really: \1\b"),
    ("by-tokens", "batches by tokens pad less", falls(r"(\d+)% padding")),
    ("buckets", "buckets lose less than squares", falls(r"(\d+)% on average")),
    ("mixing", "a mixture drops or repeats", r"yours +1\.0 times, +[456]% of.*yours (19|20|21)\.\d times, 100%"),
]  # fmt: skip

ON_UNLIKE = [
    ("labels", "a class's name is the answer", r"' (amber disc|blue cross|grüner Balken)<end"),
    ("tiles", "the image is the reader's own", r"is (640|300|150|801) pixels wide"),
]
