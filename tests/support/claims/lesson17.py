import re


def losses(output):
    return [float(loss) for loss in re.findall(r"loss +([\d.]+|inf)", output)]


def percentages(output):
    return [int(share) for share in re.findall(r"(\d+)%", output)]


def normalising_helps(output):
    published, normalised = percentages(output)
    return normalised < published


def less_padding(output):
    by_count, by_seconds, _ = map(int, re.findall(r"(\d+)% padding", output))
    return by_seconds < by_count


CLAIMS = [
    ("vocabulary", "lower-case letters are unknown", r"Thank you.: T( <unk>){4} \|( <unk>){4}"),
    ("heard", "the loss is far lower on normalised text", lambda out: losses(out)[0] > 3 * losses(out)[1]),
    ("wer", "the WER needs normalised text", normalising_helps),
    ("padded-labels", "cutting raises the loss, in the end to infinity", lambda out: losses(out)[0] < losses(out)[1] < losses(out)[2] == float("inf")),
    ("prefix", "start is not bos, and end is pad", r"^<\|startoftranscript\|> <\|en\|>.*start: 50258 · bos: 50257\nend: +(\d+) · pad: \1"),
    ("whisper-labels", "a second start token multiplies the loss", lambda out: losses(out)[1] > 2 * losses(out)[0]),
    ("whisper-labels", "only a mask leaves one end token for each clip", r"right .*learn: 8\n.*padding left in .*learn: \d\d+\n.*learn: 0"),
    ("by-count", "batches by seconds have less padding", less_padding),
    ("ctc-labels", "labels must not be merged", r"predictions: HELO\nas labels: +HELLO"),
    ("parts", "a seek gives the same samples", r"same samples: True"),
    ("tagging", "windows have one length", r"\(3, 64000\)"),
    ("windows", "SpecAugment silences many clips", r"^[1-4]\d of 40 clips"),
    ("error-rate", "loud noise hides the words", lambda out: percentages(out)[0] < percentages(out)[3]),
    ("time-masks", "only our masks all fall on speech", r"SpecAugment +\d\d?% .*\nMaskSpectrograms +100%"),
    ("trainer", "the recipe trains under Trainer", r"'train_loss': '?\d"),
    ("phrase-stream", "the review's ranks get 116 and 34 samples", r"^rank 0: 116 samples\nrank 1: 34 samples"),
    ("rank-sampler", "the review's run resumes with [41, 12, 44, 98]", r"^epoch 2, after 7 batches: \[41, 12, 44, 98\]"),
    ("typed-boxes", "37 of the review's boxes remain", r"^37 of 60 boxes"),
    ("too-short", "33 of the review's clips are too short", r"^33 of 150 clips"),
]  # fmt: skip
ON_SAMPLE = [("normalise", "one transcript has a digit", r"still unknown: \['folder 9'\]")]
