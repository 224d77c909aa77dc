WRONG = {
    "07-gain": [
        ("[len(batch)] +", "[1] +", "shares one factor"),
        ("rand(shape,", "rand(len(batch),", "varies within a sample"),
        (", device=batch.device", "", "mix devices"),
        ("(high - low)", "high", "your factors run"),
    ],
    "07-together": [
        ("torch.where(coins, masks", "torch.where(torch.rand(coins.shape) < 0.5, masks", "no longer fit"),
        ("len(images), 1, 1", "1, 1, 1", "shares one coin"),
        ("flip(-1)", "flip(-2)", "left to right"),
    ],
    "07-erase": [
        ("tops, lefts, size)", "lefts, tops, size)", "swapped the axes"),
        ("< size", "<= size", "one pixel too large"),
        ("masked_fill(", "masked_fill_(", "changed its input"),
        ("    down =", "    int(tops[0])\n    down =", "Python reads a tensor's values"),
    ],
}  # fmt: skip

RIGHT = {}
