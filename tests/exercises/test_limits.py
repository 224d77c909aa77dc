"""Answers that run away get a verdict. The limits are lowered, so that the tests are quick."""

import sys
import threading
import time

import pytest
from torch.utils.data import DataLoader

import claims
import walks
from feedlab import check
from feedlab.exercises import crashes, limits


def spins(samples):
    while True:
        pass


def spins_and_swallows_errors(samples):
    rows = iter(samples)
    while True:
        try:  # noqa: SIM105
            next(rows)
        except:  # noqa: E722
            pass


def sleeps(samples):
    while True:
        time.sleep(0.01)


def grows(samples):
    kept = []
    while True:
        kept.append(b"x" * 100_000)


def prints(samples):
    while True:
        print("again")


@pytest.mark.parametrize(
    ("answer", "limit", "value", "said"),
    [
        (spins, "COMPUTING_SECONDS", 0.1, "computed for 0.1 s"),
        (spins_and_swallows_errors, "COMPUTING_SECONDS", 0.1, "loop that never ends"),
        (prints, "COMPUTING_SECONDS", 0.1, "loop that never ends"),
        (sleeps, "WAITING_SECONDS", 0.1, "not returned after 0.1 s"),
        (grows, "MOST_GROWTH", 1e8, "0.1 GB of memory"),
    ],
)
def test_an_answer_that_runs_away_is_stopped(answer, limit, value, said, monkeypatch, capsys):
    monkeypatch.setattr(limits, limit, value)
    threads = threading.active_count()
    verdict = check("00-collate", answer)
    assert verdict.status == "wrong"
    assert said in verdict.message
    assert len(capsys.readouterr().out) < limits.MOST_PRINTED + 100
    assert threading.active_count() <= threads


def test_waiting_does_not_count_as_computing(monkeypatch):
    monkeypatch.setattr(limits, "COMPUTING_SECONDS", 0.2)
    assert limits.within_limits(lambda: time.sleep(0.4) or "done") == "done"


def test_an_exit_gets_a_verdict_and_an_interrupt_gets_through():
    def exits(samples):
        sys.exit(0)

    def interrupted(samples):
        raise KeyboardInterrupt

    assert "the line `sys.exit(0)`" in check("00-collate", exits).message
    with pytest.raises(KeyboardInterrupt):
        check("00-collate", interrupted)


@pytest.mark.slow
def test_a_kernel_outlives_exit_and_a_crash_names_the_line_in_another_cell():
    cells = walks.run(
        [
            "from feedlab import check\ncheck('00-collate', lambda samples: exit())",
            "def helper(samples):\n    return samples.pixels",
            "check('00-collate', lambda samples: helper(samples))",
            "type(exit).__name__",
        ]
    )
    left, _, crashed, restored = (claims.text_of(cell.outputs) for cell in cells)
    assert "tried to exit" in left
    assert "`return samples.pixels`" in crashed
    assert "ExitAutocall" in restored


class Mistyped:
    def __len__(self):
        return 1

    def __getitem__(self, index):
        return self.rowz[index]


def test_a_workers_error_is_cut_down_to_the_error_and_the_readers_line():
    with pytest.raises(AttributeError) as caught:
        list(DataLoader(Mistyped(), num_workers=1))
    assert crashes.describe(caught.value, Mistyped) == (
        "Your class raised AttributeError: 'Mistyped' object has no attribute 'rowz'\n"
        "It came from the line `return self.rowz[index]`"
    )
