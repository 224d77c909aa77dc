import os
from pathlib import Path

import huggingface_hub
import pytest

from feedlab.kernel.checkpoints import CHECKPOINTS, fetch
from mock_hub import CONTENT, mock_hub

SWIN = next(iter(CHECKPOINTS))
REMEDIES = {401: "hf auth logout", 403: "proxy", 429: "Wait five minutes", 503: "Try again later"}


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with mock_hub(tmp_path, monkeypatch) as hub:
        yield hub


def weights():
    return Path(huggingface_hub.hf_hub_download(SWIN, "model.safetensors")).read_bytes()


def test_offline_and_unprepared_says_what_to_do_and_recovers_when_online(hub):
    hub.status = None
    with pytest.raises(ConnectionError, match=r"swin.*does not answer.*feedlab doctor"):
        fetch(SWIN)
    hub.status = 200
    fetch(SWIN)
    assert isinstance(huggingface_hub.try_to_load_from_cache(SWIN, "model.safetensors"), str)
    assert not huggingface_hub.constants.HF_HUB_OFFLINE


@pytest.mark.parametrize("status", REMEDIES)
def test_a_refusal_gets_its_own_cause_and_remedy(hub, status):
    hub.status = status
    with pytest.raises(ConnectionError, match=rf"swin.*{status}") as refused:
        fetch(SWIN)
    said = str(refused.value)
    assert [code for code, remedy in REMEDIES.items() if remedy in said] == [status]
    assert "online" not in said
    assert not huggingface_hub.constants.HF_HUB_OFFLINE


@pytest.mark.parametrize("status", [401, 403])
def test_so_does_a_refusal_of_one_file(hub, status):
    hub.status_of["model.safetensors"] = status
    with pytest.raises(ConnectionError, match=REMEDIES[status]):
        fetch(SWIN)


@pytest.mark.parametrize("status", [None, *REMEDIES])
def test_what_is_cached_loads_without_another_request(hub, status, capsys):
    fetch(SWIN)
    hub.status = status
    fetch(SWIN)
    said, asked = capsys.readouterr().out, hub.requests
    assert REMEDIES[status] in said if status else said == ""
    assert (weights(), os.environ["HF_HUB_OFFLINE"]) == (CONTENT, "1")
    assert status is None or hub.requests == asked


def test_a_missing_file_is_an_answer_and_not_a_lost_connection(hub):
    hub.status = 404
    fetch("someone/else")
    assert not huggingface_hub.constants.HF_HUB_OFFLINE
