"""One rule for each code. A rule's docstring is its row in docs/diagnose.md."""

from feedlab.diagnosis.rules import (  # noqa: F401  (importing a file declares its rules)
    audio,
    decoding,
    pixels,
    placement,
    randomness,
    sampling,
    shapes,
    speed,
    splits,
    targets,
    tokens,
)
from feedlab.diagnosis.rules.registry import RULES

ABOUT_SPEED = {rule.code for rule in RULES if rule.test.__module__ == speed.__name__}

__all__ = ["ABOUT_SPEED", "RULES"]
