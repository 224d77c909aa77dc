import sys

import pytest

from feedlab.cli import main

PROJECT = """
import torch
from torch.utils.data import DataLoader

def in_order():
    return DataLoader([(torch.rand(3), n // 32) for n in range(96)], 8)

def with_step():
    return in_order(), print

def forgetful():
    in_order()

def broken():
    import no_such_library
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (tmp_path / "my_data.py").write_text(PROJECT)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    sys.modules.pop("my_data", None)


@pytest.mark.parametrize(
    ("words", "status", "said"),
    [
        ("my_data:in_order", 0, "No fault found in 12 batches"),
        ("my_data:in_order --training", 1, "Fault `one-class-batches`"),
        ("./my_data.py:with_step --seconds 5", 0, "So the ceiling"),
        ("my_data", 2, "a module and a function"),
        ("other:in_order", 2, "no module 'other'"),
        ("my_data:absent", 2, "no function 'absent'"),
        ("my_data:forgetful", 2, "must return one loader"),
        ("my_data:broken", 2, "no_such_library"),
    ],
)
def test_the_status_and_what_is_said(words, status, said, capsys):
    assert main(["diagnose", *words.split()]) == status
    assert said in capsys.readouterr()[status == 2]
