"""How long a widget takes from a control's move to its new picture, in the kernel."""

import statistics
import sys
import time
from pathlib import Path

from harness import ROOT, Report


def measure(scratch: Path) -> Report:
    sys.path.append(str(ROOT / "tests" / "support"))
    import feedlab
    from sample_widgets import WIDGETS, other_values

    feedlab.setup()
    report = {}
    print("\nRedraws")
    for name, make in WIDGETS.items():
        seconds = []
        for control in list(make().controls.values()) * 3:
            start_value = control.value
            for value in [*other_values(control), start_value]:
                if value != control.value:
                    start = time.perf_counter()
                    control.value = value
                    seconds.append(time.perf_counter() - start)
        median, slowest = statistics.median(seconds), max(seconds)
        report[name] = {"median_s": median, "slowest_s": slowest}
        print(f"{name:24} median {1000 * median:4.0f} ms, slowest {1000 * slowest:4.0f} ms")
    return report
