import re


def retrying_loses_nothing(output):
    (skipped, total), (retried, _) = re.findall(r"(\d+) of (\d+)", output)
    return int(skipped) < int(total) == int(retried)


CLAIMS = [
    ("whole-shards", "four shards take four requests", r" 4 request\(s\), "),
    ("streamed-tar", "the extensions are the columns", r"'jpg', 'cls'|'cls', 'jpg'"),
    ("classes-per-batch", "large sorted shards mix badly, and shuffled ones well", r"by class +47 .* \d\nshuffled first +(4[678]\s+){5}"),
    ("divide", "two workers repeat a stream that does not divide", r"False: \d+ samples, of which (\d+) .*True: \1 samples, of which \1 "),
    ("resume", "a resume fetches fewer shards", r"took .* [123] request"),
    ("ranks", "five ranks fetch everything five times", r"2 ranks: fetched 1×.*4 ranks: fetched 1×.*5 ranks: fetched 5×"),
    ("count-samples", "a failed request ends the run", r"503"),
    ("retrying", "skipping loses samples, and retrying does not", retrying_loses_nothing),
    ("failures", "the recipe outlasts two failures", r"each class: True.*6 request\(s\), 2 failed"),
    ("tar-header", "a range request fetches only the header", r"^512 bytes say .*\.jpg"),
]  # fmt: skip
ON_SAMPLE = [
    ("one-by-one", "each file is a request", r" 192 request\(s\)"),
    ("divide", "each worker gives every sample", r"False: 384 samples"),
    ("resume", "a resume loses nothing", r"with 192 of 192 images"),
    ("streamed-parquet", "Parquet gives every sample", r"^192 samples"),
]
ON_UNLIKE = [("one-by-one", "each file is a request", r" 71 request\(s\)")]
