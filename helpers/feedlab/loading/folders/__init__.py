"""Load a folder of images or clips as people really keep them, without writing to it.

`reading` calls the steps in their order, and is the place to start.
"""

from feedlab.loading.folders.notes import LeftOutWarning
from feedlab.loading.folders.reading import load_folder

__all__ = ["LeftOutWarning", "load_folder"]
