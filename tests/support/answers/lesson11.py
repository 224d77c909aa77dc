import numpy as np
import pandas as pd
import torch


def split_in_numpy(groups, share, rng):
    everyone = np.unique(groups)
    draws = np.random.default_rng(rng.getrandbits(32))
    held_out = np.isin(groups, draws.choice(everyone, round(share * len(everyone)), replace=False))
    return np.flatnonzero(~held_out), np.flatnonzero(held_out)


def split_in_order_of_appearance(groups, share, rng):
    rows = {}
    for row, group in enumerate(groups):
        rows.setdefault(group, []).append(row)
    lists = list(rows.values())
    rng.shuffle(lists)
    count = round(share * len(lists))
    return [[row for rows in side for row in rows] for side in (lists[count:], lists[:count])]


def split_with_numpys_names(groups, share, rng):
    everyone = list(np.unique(groups))
    held_out = set(rng.sample(everyone, k=round(share * len(everyone))))
    test = {row for row, group in enumerate(groups) if group in held_out}
    return (row for row in range(len(groups)) if row not in test), test


def last_of_the_best(plans, epochs, free_bytes):
    best, least = None, float("inf")
    for name, plan in plans.items():
        plan["total"] = plan["once"] + epochs * plan["per_epoch"]
        if plan["bytes"] <= free_bytes and plan["total"] <= least:
            best, least = name, plan["total"]
    return best


def best_in_pandas(plans, epochs, free_bytes):
    table = pd.DataFrame(plans).T
    table = table[table["bytes"] <= free_bytes]
    return (table["once"] + epochs * table["per_epoch"]).idxmin() if len(table) else None


def recalls_by_counting(labels, guesses, names):
    hits = torch.bincount(labels[labels == guesses], minlength=len(names))
    counts = torch.bincount(labels, minlength=len(names))
    return {name: hits[n] / counts[n] for n, name in enumerate(names) if counts[n]}


def recalls_in_numpy(labels, guesses, names):
    truth, guessed = labels.numpy(), guesses.numpy()
    return {names[n]: np.mean(guessed[truth == n] == n) for n in np.unique(truth)[::-1]}


CHOICE = "rng.sample(everyone, round(share * len(everyone)))"

WRONG = {
    "11-groups": [
        ("    everyone =", "    groups = range(len(groups))\n    everyone =", "that is leakage"),
        ("rng.sample", "random.sample", "random numbers only from `rng`"),
        ("rng.sample", "random.Random(0).sample", "gave the same split"),
        (CHOICE, "everyone[: round(share * len(everyone))]", "gave the same split"),
        ("rng.sample(everyone", "rng.sample(everyone[1:]", "1 of 10 groups were never held out"),
        ("round(share *", "round((1 - share) *", "is the test list second"),
        ("round(share *", "int(share *", "You round down"),
        ("round(share * len(everyone))", "-int(-share * len(everyone) // 1)", "You round up"),
        ("sorted(set(groups))", "list(set(groups))", "every restart"),
        ("    everyone =", "    groups.sort()\n    everyone =", "changed `groups`"),
        ("[row for row, group in enumerate(groups) if group not", "[group for group in groups if group not", "row numbers"),
        ("if group not in held_out", "", "exactly one list"),
    ],
    "11-plan": [
        ('plans[name]["once"] + ', "", "count the time `once`"),
        (' + epochs * plans[name]["per_epoch"]', "", "the epochs' time"),
        ("epochs * ", "", "only one epoch"),
        ("<= free_bytes", "< free_bytes", "exactly the free bytes"),
        ("<= free_bytes", ">= 0", "look at the free bytes"),
        ("epochs * ", "30 * ", "'. The plans were"),
        ("epochs * ", "(epochs - 1) * ", "'. The plans were"),
        ("min(total,", "max(total,", "'. The plans were"),
        (", default=None", "", "ValueError"),
        ("    fitting =", "    plans.popitem()\n    fitting =", "changed `plans`"),
        (lambda *_: "store embeddings", ". The plans were"),
        (lambda plans, *_: next(iter(plans.values())), "the name of a plan"),
    ],
    "11-recall": [
        ("guesses[labels == n]", "labels[guesses == n]", "divided by the predictions"),
        (".mean().item()", ".sum().item() / len(labels)", "samples of all classes"),
        (".item()", ".item() * 100", "not a percentage"),
        ("labels.unique().tolist()", "range(len(names))", "Leave it out"),
        ("of_class.items()", "of_class.items() if (guessed == n).any()", "no entry for it"),
        ("names[n]:", "n:", "Your keys include [0, 2]"),
        (lambda *_: {"common": 7 / 8, "rare": 1 / 4}, "Your keys include"),
        (lambda labels, _, names: {names[n]: [7 / 8, 0, 1 / 4][n % 3] for n in labels.tolist()}, "and you say"),
    ],
}  # fmt: skip

RIGHT = {
    "11-groups": [split_in_numpy, split_in_order_of_appearance, split_with_numpys_names],
    "11-plan": [last_of_the_best, best_in_pandas],
    "11-recall": [
        recalls_by_counting,
        recalls_in_numpy,
        ("(guessed == n).float().mean().item()", "round((guessed == n).float().mean().item(), 2)"),
    ],
}

NEAR_MISSES = {
    "11-groups": [
        ("round(share *", "round(0.2 *", r"you hold out 2 of 9 groups, and not 3\.$"),
        (
            "round(share * len(everyone))",
            "max(1, round(share * len(everyone)))",
            r"you hold out 1 of 16 groups, and not 0\.$",
        ),
    ],
    "11-recall": [
        (".mean().item()", ".sum().item()", r"and you say 7\.$"),
    ],
}
