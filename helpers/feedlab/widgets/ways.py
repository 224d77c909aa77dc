"""What `break_even` and `cache_chart` are both given: two costs for each way of doing a job."""

import math
from collections.abc import Mapping
from typing import Any


def as_costs(ways: Any, *, advice: str) -> dict[str, tuple[float, float]]:
    """The ways as pairs of plain floats. `advice` is the error's text if they are no such thing."""
    if not isinstance(ways, Mapping) or not ways:
        raise ValueError(advice)
    costs = {}
    for name, pair in ways.items():
        problem = f"{name!r} has {pair!r}, where two numbers from 0 up belong. {advice}"
        try:
            first, second = map(float, pair)
        except (TypeError, ValueError):
            raise ValueError(problem) from None
        if not (0 <= first < math.inf and 0 <= second < math.inf):
            raise ValueError(problem)
        costs[str(name)] = first, second
    return costs
