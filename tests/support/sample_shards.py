"""Tar shards in the WebDataset convention."""

import io
import random
import tarfile


def write_shard(path, members):
    with tarfile.open(path, "w:gz" if path.suffix == ".gz" else "w") as tar:
        for name, content in members.items() if isinstance(members, dict) else members:
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return path


def numbered_shards(folder, counts):
    """A shard for each count. Each sample's `cls` is its number."""
    starts = [sum(counts[:shard]) for shard in range(len(counts))]
    return [
        write_shard(folder / f"{start}.tar", {f"{n}.cls": b"%d" % n for n in range(start, start + count)})
        for start, count in zip(starts, counts, strict=True)
    ]  # fmt: skip


def number_of(sample):
    return int(sample["cls"])


def with_a_draw(sample):
    return number_of(sample) + random.random()
