from itertools import pairwise

import pytest

from feedlab import record_epochs


@pytest.mark.parametrize(("workers", "fetchers"), [(0, [None] * 3), (2, [0, 1, 0])])
def test_events_tell_who_fetched_what_in_a_possible_order(workers, fetchers):
    seen = []
    options = {"batch_size": 2, "num_workers": workers, "collate_fn": sum}
    recording = record_epochs(range(5), seen.append, **options)
    assert seen == [1, 5, 4] * 2
    fetches, waits, steps = (recording.events[n::3] for n in range(3))
    assert [fetch.worker for fetch in fetches] == fetchers * 2
    assert [(step.epoch, step.batch) for step in steps] == [
        (e, b) for e in (0, 1) for b in range(3)
    ]
    for fetch, wait, step in zip(fetches, waits, steps, strict=True):
        assert 0 <= fetch.start <= fetch.end <= wait.end == step.start <= step.end
    assert all(a.end == wait.start for (a, _), wait in zip(pairwise(steps), waits[1:], strict=True))


def test_the_share_spent_waiting_comes_from_the_clock(monkeypatch):
    now = [0.0]
    monkeypatch.setattr("feedlab.measuring.epochs.perf_counter", lambda: now[0])

    def taking(seconds):
        return lambda _: now.__setitem__(0, now[0] + seconds)

    recording = record_epochs(range(4), taking(1), batch_size=2, collate_fn=taking(3))
    assert (recording.seconds, recording.waiting) == (16, 0.75)


def test_an_empty_dataset_is_explained():
    with pytest.raises(ValueError, match="with a length and rows"):
        record_epochs([], print)
