WRONG = {
    "09-frame": [
        ('"<Q"', '">Q"', "lowest first"),
        ("checksum(length)", "checksum(payload)", "the 8 length bytes"),
        ('"<Q"', '"<I"', "adds 12 bytes"),
    ],
    "09-index": [
        ("(offset, size))", "(offset, size - 16))", "includes the frame"),
        ("file.seek(offset)", "file.read(size - 8)", "you read the payloads"),
        ("(offset, size))", "(offset + 12, size))", "where a record starts"),
    ],
    "09-shard": [
        ("count * rank // ranks, count * (rank + 1) // ranks", "count // ranks * rank, count // ranks * (rank + 1)", "Nobody reads the records [224]"),
        ("count * rank // ranks, count * (rank + 1) // ranks", "rank, count, ranks", "unbroken run"),
    ],
}  # fmt: skip

RIGHT = {}
