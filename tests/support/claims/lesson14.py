import re


def retrying_loses_nothing(output):
    (skipped, total), (retried, _) = re.findall(r"(\d+) of (\d+)", output)
    return int(skipped) < int(total) == int(retried)


CLAIMS = [
    ("as whole_shards", "four shards take four requests", r" 4 request\(s\), "),
    ("as streamed_tar", "the extensions are the columns", r"'jpg', 'cls'|'cls', 'jpg'"),
    ("def classes_per_batch", "large sorted shards mix badly, and shuffled ones well", r"by class +47 .* \d\nshuffled first +(4[678]\s+){5}"),
    ("for divide in", "two workers repeat a stream that does not divide", r"False: \d+ samples, of which (\d+) .*True: \1 samples, of which \1 "),
    ("resumed.load_state_dict", "a resume fetches fewer shards", r"took .* [123] request"),
    ("for ranks in (2, 4, 5)", "five ranks fetch everything five times", r"2 ranks: fetched 1×.*4 ranks: fetched 1×.*5 ranks: fetched 5×"),
    ("count_samples(http.cat_file)", "a failed request ends the run", r"503"),
    ("def retrying", "skipping loses samples, and retrying does not", retrying_loses_nothing),
    ("server.fail(shards[2], times=2)", "the recipe outlasts two failures", r"each class: True.*6 request\(s\), 2 failed"),
    ("TarInfo.frombuf", "a range request fetches only the header", r"^512 bytes say .*\.jpg"),
]  # fmt: skip
ON_SAMPLE = [
    ("as one_by_one", "each file is a request", r" 192 request\(s\)"),
    ("for divide in", "each worker gives every sample", r"False: 384 samples"),
    ("resumed.load_state_dict", "a resume loses nothing", r"with 192 of 192 images"),
    ("as streamed_parquet", "Parquet gives every sample", r"^192 samples"),
]
ON_UNLIKE = [("as one_by_one", "each file is a request", r" 71 request\(s\)")]
