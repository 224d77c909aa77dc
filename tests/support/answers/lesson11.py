WRONG = {
    "11-groups": [
        ("    everyone =", "    groups = range(len(groups))\n    everyone =", "that is the leak"),
        ("rng.sample", "random.sample", "Use only it"),
        ("round(share *", "round((1 - share) *", "Is the test list second"),
    ],
    "11-plan": [
        ('plans[name]["once"] + ', "", "count the time `once`"),
        ("<= free_bytes", "< free_bytes", "exactly the free bytes"),
    ],
    "11-recall": [
        ("guesses[labels == n]", "labels[guesses == n]", "divided by the guesses"),
        ("labels.unique().tolist()", "range(len(names))", "Leave it out"),
    ],
}  # fmt: skip

RIGHT = {}
