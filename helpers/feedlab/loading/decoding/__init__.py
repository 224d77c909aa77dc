"""Turn an image or audio file into a tensor, whatever its mode, depth or rate."""

from feedlab.loading.decoding.audio import read_audio, read_audio_as_stored
from feedlab.loading.decoding.images import read_image

__all__ = ["read_audio", "read_audio_as_stored", "read_image"]
