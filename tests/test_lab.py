import os

import pytest

from feedlab import lab


@pytest.mark.parametrize(
    ("quota", "cores"), [(None, 8), ("max 100000", 8), ("150000 100000", 2), ("1600000 100000", 8)]
)
def test_cores_follow_the_affinity_and_a_containers_quota(tmp_path, monkeypatch, quota, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)), raising=False)
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(lab, "CPU_QUOTA", tmp_path / "cpu.max")
    if quota:
        lab.CPU_QUOTA.write_text(quota)
    assert lab.usable_cores() == cores
