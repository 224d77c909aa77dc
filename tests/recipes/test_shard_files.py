"""Shards as people name, pack and serve them."""

import io
import tarfile
import threading
import time
import traceback
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
import torch
from PIL import Image

import feedlab
from feedlab.recipes import count_samples, shard_loader, storage
from feedlab.recipes.shard_files import read_shard
from sample_shards import number_of, numbered_shards, write_shard

SIGNATURE = "X-Amz-Signature=" + "a%2Fb%2Bc"


def numbers(urls, **options):
    return torch.cat(list(shard_loader(urls, 4, number_of, buffer=0, **options))).tolist()


def parts_in(shard):
    samples = read_shard(str(shard), storage.Storage())
    return [{end: value for end, value in s.items() if end != "__url__"} for s in samples]


@pytest.fixture(autouse=True)
def no_waits_and_no_old_counts(monkeypatch, tmp_path):
    monkeypatch.setattr(storage, "time", SimpleNamespace(sleep=lambda _: None))
    monkeypatch.setenv("FEEDLAB_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def bucket(tmp_path):
    """A server on loopback for one shard. It wants the signature as it was written."""
    content = numbered_shards(tmp_path, [3])[0].read_bytes()
    state = SimpleNamespace(gets=0, pauses=[])

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            state.gets += 1
            if self.path.startswith("/moved"):
                self.send_response(302)
                self.send_header("Location", f"/0.tar?{SIGNATURE}")
                return self.end_headers()
            self.send_response(200 if SIGNATURE in self.path else 403)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            pause = state.pauses.pop(0) if state.pauses else 0
            for start in range(0, len(content), 1024):
                time.sleep(pause)
                self.wfile.write(content[start : start + 1024])

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.block_on_close, server.handle_error = False, lambda *_: None
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        state.address = f"http://127.0.0.1:{server.server_port}"
        yield state
        server.shutdown()


def test_a_signed_address_is_sent_as_written_and_signing_again_keeps_the_count(bucket):
    assert numbers(f"{bucket.address}/é 0.tar?{SIGNATURE}&Expires=1") == [0, 1, 2]
    first, bucket.gets = bucket.gets, 0
    assert numbers(f"{bucket.address}/é 0.tar?{SIGNATURE}&Expires=2") == [0, 1, 2]
    assert bucket.gets == first - 1
    assert numbers(f"{bucket.address}/moved") == [0, 1, 2]


@pytest.mark.parametrize("options", [{}, {"counts": [3]}, {"counts": [3], "num_workers": 1}])
def test_no_error_shows_a_signature_or_a_password(bucket, options):
    secret = "hunter" + "2"
    url = f"{bucket.address.replace('//', f'//me:{secret}@')}/0.tar?Signature={secret}"
    with pytest.raises(OSError, match=r"0\.tar \(access is denied.*expired") as caught:
        numbers(url, **options)
    assert secret not in "".join(traceback.format_exception(caught.value))
    assert bucket.gets == 1


@pytest.mark.slow
def test_the_limit_is_on_silence_and_not_on_the_whole_download(bucket, monkeypatch):
    monkeypatch.setattr(storage, "SILENCE", 1)
    bucket.pauses = [30, 0.15]  # a stall, and then ten parts that take longer than the limit
    assert numbers(f"{bucket.address}/0.tar?{SIGNATURE}", counts=[3]) == [0, 1, 2]
    assert bucket.gets >= 2


def test_it_retries_what_may_pass_and_never_skips(tmp_path):
    server = feedlab.serve(tmp_path, latency=0)
    urls = [server.url(file) for file in numbered_shards(tmp_path, [2, 3])]
    server.fail(urls[1], times=7)
    assert numbers(urls) == [0, 1, 2, 3, 4]
    server.fail(urls[1], times=8)
    with pytest.raises(OSError, match=f"Cannot fetch {urls[1]} .*503"):
        numbers(urls)
    with server.recording() as traffic, pytest.raises(FileNotFoundError, match="missing"):
        numbers([server.url("missing.tar")], counts=[1])
    assert len(traffic.requests) == 1


@pytest.mark.parametrize("remote", [False, True])
def test_a_count_is_kept_until_its_shard_changes(tmp_path, remote):
    server, files = feedlab.serve(tmp_path, latency=0), numbered_shards(tmp_path, [2, 3])
    urls = [*map(server.url, files)] if remote else files
    assert count_samples(urls) == [2, 3]
    with server.recording() as traffic:
        assert count_samples(urls) == [2, 3]
    assert traffic.bytes == 0
    size = files[0].stat().st_size
    write_shard(files[0], {"7.cls": b"7"})
    assert files[0].stat().st_size == size and count_samples(urls) == [1, 3]


def test_counts_from_an_index_need_no_counting_and_are_checked(tmp_path):
    server, files = feedlab.serve(tmp_path, latency=0), numbered_shards(tmp_path, [2, 3])
    urls = [*map(server.url, files)]
    with server.recording() as traffic:
        assert len(shard_loader(urls, 1, counts={"2.tar": 3, "0.tar": 2, "9.tar": 1})) == 5
    assert not traffic.requests
    for counts, said in [([2, 2], "has 3 sample.*not 2"), ([2], "but 1 `counts`"), ({"0.tar": 2}, "'2.tar'")]:  # fmt: skip
        with pytest.raises(ValueError, match=said):
            numbers(urls, counts=counts)


@pytest.mark.parametrize("pattern", ["{0,2,4}.tar", "{0..4..2}.tar", "*.tar"])
def test_a_pattern_names_shards(tmp_path, pattern):
    numbered_shards(tmp_path, [2, 2, 2])
    assert numbers(tmp_path / pattern) == numbers([str(tmp_path / pattern)]) == list(range(6))


def test_what_holds_no_shards_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="No file matches"):
        numbers(tmp_path / "*.tar")
    with pytest.raises(OSError, match="it is a folder"):
        numbers(tmp_path)
    with pytest.raises(ValueError, match="no samples in"):
        numbers(write_shard(tmp_path / "none.tar", {}))


def test_it_groups_files_as_webdataset_does(tmp_path):
    names = ["__meta__", "__meta__/a.json", "./v1.0/a.JPG", "./v1.0/._a.JPG", "./v1.0/a.seg.png", "README", "./v1.0/b.jpg"]  # fmt: skip
    assert parts_in(write_shard(tmp_path / "0.tar.gz", dict.fromkeys(names, b"x"))) == [
        {"__key__": "./v1.0/a", "jpg": b"x", "seg.png": b"x"},
        {"__key__": "./v1.0/b", "jpg": b"x"},
    ]


def test_a_key_that_comes_again_is_a_new_sample_unless_it_adds_a_part(tmp_path):
    names = ["0.jpg", "1.jpg", "0.cls", "1.cls", "0.jpg", "0.cls"]
    shard = write_shard(tmp_path / "0.tar", [(name, b"%d" % n) for n, name in enumerate(names)])
    assert [(s["jpg"], s["cls"]) for s in parts_in(shard)] == [(b"0", b"2"), (b"1", b"3"), (b"4", b"5")]  # fmt: skip


def test_a_hard_link_is_its_file_and_a_link_to_elsewhere_is_refused(tmp_path):
    shard = write_shard(tmp_path / "0.tar", {"0.cls": b"5"})
    for name, kind, target in [("1.cls", tarfile.LNKTYPE, "0.cls"), ("2.cls", tarfile.SYMTYPE, "../x")]:  # fmt: skip
        assert numbers(shard) == [5] * int(name[0])
        with tarfile.open(shard, "a") as tar:
            link = tarfile.TarInfo(name)
            link.type, link.linkname = kind, target
            tar.addfile(link)
    with pytest.raises(ValueError, match=r"0\.tar.*2\.cls is only a link"):
        numbers(shard)


def test_shards_that_were_joined_with_cat_are_refused(tmp_path):
    first, second = numbered_shards(tmp_path, [2, 2])
    first.write_bytes(first.read_bytes() + second.read_bytes())
    with pytest.raises(ValueError, match="joined with `cat`"):
        numbers(first)


def test_the_default_decode_takes_an_image_and_a_class(tmp_path):
    Image.new("L", (9, 7)).save(encoded := io.BytesIO(), "PNG")
    members = {"a.cls": b"1", "a.PNG": encoded.getvalue()}
    (batch,) = shard_loader(str(write_shard(tmp_path / "a.tar", members)), 2)
    assert batch["labels"].tolist() == [1] and batch["pixels"].shape == (1, 3, 224, 224)
    with pytest.raises(ValueError, match=r"'cls'.*Give a `decode`"):
        list(shard_loader(numbered_shards(tmp_path, [1]), 2))


@pytest.mark.parametrize("name", ["whole.tar", "whole.tar.gz"])
def test_a_shard_that_is_cut_anywhere_is_refused_or_complete(tmp_path, name):
    whole = write_shard(tmp_path / name, {f"{n}.cls": b"%d" % n for n in range(4)}).read_bytes()
    for end in range(0, min(len(whole), 5000), len(whole) // 80):
        (tmp_path / "cut").write_bytes(whole[:end])
        try:
            assert numbers(tmp_path / "cut") == [0, 1, 2, 3]
        except OSError as error:
            assert "cut is damaged or cut short" in str(error)


def test_shards_that_were_packed_again_do_not_resume(tmp_path):
    files = numbered_shards(tmp_path, [4, 4])
    next(iter(stopped := shard_loader(files, 2, number_of)))
    write_shard(files[0], {f"{n}.cls": b"%d" % (7 - n) for n in range(4)})
    with pytest.raises(ValueError, match="checksum of the shards"):
        shard_loader(files, 2, number_of).load_state_dict(stopped.state_dict())


def test_what_would_lose_or_repeat_samples_is_corrected_or_refused(tmp_path):
    files = numbered_shards(tmp_path, [20, 20])
    assert numbers(files, counts=[20, 0]) == list(range(40))
    assert numbers(files, shuffle=True) != list(range(40))
    with pytest.raises(ValueError, match="listed twice"):
        numbers([*files, files[0]])
    with pytest.raises(ValueError, match="do not fill one step"):
        list(shard_loader(files, 41, number_of, drop_last=True))
    with pytest.raises(ValueError, match="ends at the first dot"):
        list(shard_loader(write_shard(tmp_path / "a.tar", {"a.1.jpg": b"", "a.1.cls": b"0"}), 1))
