"""One rule for each code. A rule's docstring is its row in docs/diagnose.md."""

from feedlab.diagnosis.rules import (  # noqa: F401  (importing a file declares its rules)
    audio,
    pixels,
    randomness,
    sampling,
    shapes,
    speed,
    targets,
)
from feedlab.diagnosis.rules.registry import RULES, apply_rules

__all__ = ["RULES", "apply_rules"]
