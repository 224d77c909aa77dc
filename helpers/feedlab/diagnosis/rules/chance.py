"""How likely a count is to come about by chance."""

import math

BY_CHANCE = 1e-6  # how often a healthy loader may be accused
MOST_TRIALS = 500  # the binomial's terms overflow a float at about twice as many


def at_least(hits: int, trials: int, chance: float) -> float:
    return sum(
        math.comb(trials, k) * chance**k * (1 - chance) ** (trials - k)
        for k in range(hits, trials + 1)
    )
