from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest

from feedlab import serve

CONTENT = bytes(range(256)) * 600


@pytest.fixture
def server(tmp_path):
    (tmp_path / "store").mkdir()
    (tmp_path / "store/é #1.bin").write_bytes(CONTENT)
    (tmp_path / "beside.txt").write_text("not served")
    return serve(tmp_path / "store", latency=0)


def get(url, **headers):
    with urlopen(Request(url, headers=headers)) as answer:
        return answer.read()


def test_it_counts_the_requests_and_bytes_of_a_block_and_no_others(server):
    url = server.url("é #1.bin")
    with server.recording() as traffic:
        assert get(url) == get(url) == CONTENT
    get(url)
    assert (len(traffic.requests), traffic.bytes) == (2, 2 * len(CONTENT))
    assert server.server_address[0] == "127.0.0.1"


@pytest.mark.parametrize(
    ("asked", "part"),
    [("0-9", slice(10)), ("70000-", slice(70000, None)), ("-5", slice(-5, None)), ("9-999999", slice(9, None))],
)  # fmt: skip
def test_a_range_gives_that_part(server, asked, part):
    assert get(server.url("é #1.bin"), Range=f"bytes={asked}") == CONTENT[part]


def test_a_request_waits_for_the_latency_and_the_link(server):
    serve(server.folder, latency=0.05, bandwidth=len(CONTENT) / 0.1)
    with server.recording() as traffic:
        get(server.url("é #1.bin"))
    (request,) = traffic.requests
    assert request.answered - request.asked >= 0.049  # a sleep is never shorter, on any machine
    assert request.ended - request.answered >= 0.099


def test_it_fails_as_often_as_it_is_told(server):
    server.fail(url := server.url("é #1.bin"), times=2)
    for _ in range(2):
        with pytest.raises(HTTPError, match="503"):
            get(url)
    assert get(url) == CONTENT


@pytest.mark.parametrize(
    "name", ["missing", "", "..%2Fbeside.txt", ".env", "%2Eenv", ".git/config", "link", "a%00b"]
)
def test_only_the_folders_visible_files_are_served(server, name):
    (server.folder / ".git").mkdir()
    for hidden in (".env", ".git/config"):
        (server.folder / hidden).write_text("mine")
    (server.folder / "link").symlink_to(".env")
    with pytest.raises(HTTPError, match="404"):
        get(f"{server.address}/{name}")


def test_the_port_and_a_files_name_are_not_enough_to_read_it(server, tmp_path):
    other, name = serve(tmp_path, latency=0), server.url("é #1.bin").rpartition("/")[2]
    with server.recording() as traffic:
        for start in ("", f"/{other.key}", f"/{server.key[:-1]}"):
            with pytest.raises(HTTPError, match="404"):
                get(f"http://127.0.0.1:{server.server_port}{start}/{name}")
    assert not traffic.requests


def test_bad_settings_are_refused(tmp_path):
    with pytest.raises(FileNotFoundError, match="no folder"):
        serve(tmp_path / "missing")
    with pytest.raises(ValueError, match="bandwidth=0"):
        serve(tmp_path, bandwidth=0)
