import subprocess
import sys

import pytest
import torch

from feedlab.kernel import lab


def test_threads_follow_the_free_cores_down_and_up_again_but_never_past_the_users(monkeypatch):
    chosen = []
    monkeypatch.setattr(torch, "set_num_threads", chosen.append)
    monkeypatch.setattr(lab, "_default_threads", lambda: 8)
    for free in (3, 8, 64):
        monkeypatch.setattr(lab, "free_cores", lambda free=free: free)
        lab.setup()
    assert chosen == [3, 8, 8]


@pytest.mark.slow
def test_a_transform_that_names_feedlab_keeps_its_fingerprint():
    program = """import feedlab
from datasets.fingerprint import Hasher
transform = lambda clip: feedlab.read_audio(clip)
before = Hasher.hash(transform)
feedlab.serve(feedlab.setup().scratch)
print(Hasher.hash(transform) == before)
"""
    assert subprocess.check_output([sys.executable, "-c", program]).strip() == b"True"
