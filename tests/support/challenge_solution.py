"""A best solution of the challenge, as source code for either job."""

from feedlab.exercises.challenges import pool

NARROW = {"images": ("255", "torch.uint8"), "clips": ("32767", "torch.int16")}
LOADER = """
import tarfile

SCALE, TYPE = {}, {}


def convert(address):
    wholes, classes = [], []
    for shard in range(4):
        with tarfile.open(fileobj=io.BytesIO(fetch(f"{{address}}/shards/{{shard}}.tar"))) as tar:
            contents = [tar.extractfile(member).read() for member in tar]
        wholes += [(decode(content) * SCALE).round().to(TYPE) for content in contents[::2]]
        classes += contents[1::2]
    labels = torch.tensor([sorted(set(classes)).index(name) for name in classes])
    return torch.stack([whole[..., :4800] for whole in wholes]), labels


def make_loader(address, folder, epoch):
    if not (folder / "all.pt").exists():
        torch.save(convert(address), folder / "all.pt")
    wholes, labels = torch.load(folder / "all.pt")
    samples = [{{"inputs": augment(w, random), "label": n}} for w, n in zip(wholes, labels)]
    return DataLoader(samples, batch_size=16, shuffle=True)
"""


def solution(kind):
    right = pool.source(kind, []).partition("def read_index")[0]
    narrow = right.replace('batch["inputs"].float()', 'batch["inputs"] / SCALE')
    return narrow + LOADER.format(*NARROW[kind])
