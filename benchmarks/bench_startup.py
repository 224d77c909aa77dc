"""What `import feedlab` adds to starting Python."""

import subprocess
import sys
from functools import partial
from pathlib import Path

from harness import Report, race


def measure(scratch: Path) -> Report:
    codes = ["pass", "import feedlab"]
    rivals = {
        code: partial(subprocess.run, [sys.executable, "-c", code], check=True) for code in codes
    }
    return race("Starting Python", rivals, 15)
