"""As on Windows: workers are spawned, paths are Unicode, and text is not UTF-8 by default."""

import locale
import multiprocessing

multiprocessing.set_start_method("spawn")
locale.setlocale(locale.LC_CTYPE, "C")
assert "utf" not in locale.getpreferredencoding(False).lower()
