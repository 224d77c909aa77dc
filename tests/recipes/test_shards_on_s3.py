"""Lesson 14's recipe against SeaweedFS, a real S3 server, on loopback."""

import json
import socket
import subprocess
import time
from contextlib import ExitStack

import fsspec
import pytest
import torch

from feedlab.recipes import shard_loader
from sample_shards import number_of, numbered_shards

pytestmark = pytest.mark.s3
PARTS = ("master", "volume", "filer", "s3")
START_SECONDS = 120
KEY, SECRET = "reader", "only-for-this-test"
USER = {
    "name": KEY,
    "credentials": [{"accessKey": KEY, "secretKey": SECRET}],
    "actions": ["Admin", "Read", "List", "Write"],
}


def free_ports(count):
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [one.getsockname()[1] for one in held]


@pytest.fixture(scope="module")
def storage_options(tmp_path_factory):
    folder = tmp_path_factory.mktemp("weed")
    flags = [f"{part}.port{kind}" for part in PARTS for kind in ("", ".grpc")]
    ports = dict(zip(flags, free_ports(len(flags)), strict=True))
    command = ["weed", "server", "-s3", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"]
    command += [f"-{flag}={port}" for flag, port in ports.items()]
    command += ["-master.telemetry=false", "-s3.port.iceberg=0"]
    (folder / "users.json").write_text(json.dumps({"identities": [USER]}))
    command += ["-s3.config=users.json"]
    options = {"key": KEY, "secret": SECRET, "endpoint_url": f"http://127.0.0.1:{ports['s3.port']}"}
    with subprocess.Popen([*command, "-master.volumeSizeLimitMB=16"], cwd=folder) as weed:
        try:
            for _ in range(START_SECONDS):
                with socket.socket() as probe:
                    if not probe.connect_ex(("127.0.0.1", ports["s3.port"])):
                        break
                assert weed.poll() is None
                time.sleep(1)
            fsspec.filesystem("s3", **options).mkdir("shards")
            yield options
        finally:
            weed.kill()


@pytest.mark.parametrize("start", [None, "fork", "spawn"])
def test_every_sample_comes_from_the_bucket(storage_options, start, tmp_path):
    urls = []
    for file in numbered_shards(tmp_path, [5, 7, 4]):
        urls.append(f"s3://shards/{file.name}")
        fsspec.filesystem("s3", **storage_options).put_file(file, urls[-1])
    workers = {"num_workers": 2, "multiprocessing_context": start} if start else {}
    loader = shard_loader(urls, 4, number_of, storage_options=storage_options, **workers)
    assert sorted(torch.cat(list(loader)).tolist()) == list(range(16))
    everything = shard_loader("s3://shards/*.tar", 4, storage_options=storage_options)
    assert len(everything) == 4  # the parent's own connection still works after the fork
    client = fsspec.filesystem("s3", config_kwargs={"signature_version": "s3v4"}, **storage_options)
    signed = shard_loader([*map(client.sign, urls)], 4, number_of, **workers)
    assert sorted(torch.cat(list(signed)).tolist()) == list(range(16))
    with pytest.raises(FileNotFoundError):
        list(shard_loader(["s3://shards/missing.tar"], 4, storage_options=storage_options))
