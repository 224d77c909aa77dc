CLAIMS = [
    ("feedlab.challenge(SEED", "the brief says what to deliver", r"inputs: float32 \(N, "),
    ("mine.score()", "the pipeline's data is wrong to begin with", r"Not passed"),
]
