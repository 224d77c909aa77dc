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


@pytest.mark.parametrize(
    ("loads", "free"), [([0] * 8, 4), ([100, 90, 5, 0] + [100] * 4, 2), ([100] * 4 + [0] * 4, 1)]
)
def test_free_cores_are_the_idle_ones_among_those_allowed(monkeypatch, loads, free):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1, 2, 3}, raising=False)
    monkeypatch.setattr(machine, "usable_cores", lambda: 4)
    monkeypatch.setattr(machine.time, "process_time", lambda: 0)
    monkeypatch.setattr(machine.psutil, "cpu_percent", lambda *_, **__: loads)
    assert machine.free_cores() == free


def test_free_memory_is_what_a_containers_limit_leaves(tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "MEMORY_LIMIT", tmp_path / "memory.max")
    monkeypatch.setattr(machine, "MEMORY_USE", tmp_path / "memory.stat")
    machine.MEMORY_USE.write_text("anon 300\nfile 600\nshmem 100\n")
    machine.MEMORY_LIMIT.write_text("1000\n")
    assert machine.free_memory() == 600
    machine.MEMORY_LIMIT.write_text("max\n")
    assert machine.free_memory() > 1e6
