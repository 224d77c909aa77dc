import os

import pytest

from feedlab.base import machine


@pytest.mark.parametrize(
    ("quota", "cores"), [(None, 8), ("max 100000", 8), ("150000 100000", 2), ("1600000 100000", 8)]
)
def test_cores_follow_the_affinity_and_a_containers_quota(tmp_path, monkeypatch, quota, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)), raising=False)
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(machine, "CPU_QUOTA", tmp_path / "cpu.max")
    if quota:
        machine.CPU_QUOTA.write_text(quota)
    assert machine.usable_cores() == cores
