"""Ways to read figures out of a cell's output."""

import re


def numbers(pattern, text):
    return [float(found) for found in re.findall(pattern, text)]


def shrinks(pattern, factor):
    return lambda text: (found := numbers(pattern, text))[-1] < found[0] / factor
