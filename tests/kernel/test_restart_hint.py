from types import SimpleNamespace

import pytest

from feedlab.kernel import restart_hint


@pytest.mark.parametrize(
    ("code", "named"),
    [
        ("photos[0]", "`photos`"),
        ("from photos import Photos", "`photos.py`"),
        ("open('{lab.scratch}/photos.py', 'w')", "`lab`"),
        ("import no_such_library", None),
        ("open('no such file')", None),
        ("def f():\n    x += 1\nf()", None),
        ("pass", None),
    ],
)
def test_only_what_a_restart_could_cause_gets_the_advice(code, named, monkeypatch):
    shown, result = [], SimpleNamespace(error_in_exec=None)
    monkeypatch.setattr(restart_hint, "display", lambda page, raw: shown.append(page["text/plain"]))
    try:
        exec(code, {})
    except Exception as error:
        result.error_in_exec = error
    restart_hint._advise(result)
    assert [named in text and "Run All Above" in text for text in shown] == [True] * bool(named)
