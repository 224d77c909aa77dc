CLAIMS = [
    ("from noise import", "workers repeat their noise", r"0 workers: 192 different.*2 workers: 32 different"),
    ("from stream import", "each worker reads it all", r"0 workers: 8 b.*2 workers: 16 b"),
    ("def patient_8", "epochs are four times as short", r"8 steps.*2 steps"),
    ("diagnose(loader_1)", "the first patient is rescaled twice", r"1 fault.*rescaled-twice"),
    ("enumerate(ward", "diagnose agrees on every patient", r"1: rescaled-twice\s+2: collapsed\s+3: not-finite\s+4: sampling-rate\s+5: shared-augmentation\s+6: repeated-across-workers[\w, -]*\s+7: samples-per-worker\s+8: sharded-twice\s+healthy: no fault"),
    ("diagnose(last_patient)", "wrong labels go unnoticed", r"No fault found"),
    ("examine(loader_3)", "one sample is not finite", r"1 sample\(s\) not finite"),
    ("from draws import", "NumPy is reseeded", r"16 different"),
    ("num_shards=4", "a stream is shared out", r"\[0, 1, 2, 3, 4, 5, 6, 7\]"),
    ("tags[0x0112]", "datasets obeys EXIF", r"\(40, 20\).*\(20, 40\)"),
    ("ViTImageProcessorPil()", "only one backend fails on grey", r"\[1, 3, 224, 224\].*ValueError"),
]  # fmt: skip
