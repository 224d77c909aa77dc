"""`find_syncs` on steps that wait and on their look-alikes, and on a GPU against PyTorch's detector."""

import copy
import inspect
import random
import warnings

import numpy as np
import pytest
import torch
import transformers
from torch import nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint
from torchvision.models import resnet18
from torchvision.transforms import v2

import feedlab
from feedlab import find_syncs
from feedlab.measuring.syncs import causes, detected_syncs


def on_images(line):
    def make_step(device):
        images, labels = torch.rand(4, 3, 8, 8, device=device), torch.arange(4).to(device)
        return lambda: line(images, labels, device)

    return make_step


def assign(tensor, index, value):
    tensor[index] = value


WAITS = {
    "item": (lambda x, y, d: x.sum().item(), causes.READ),
    "float": (lambda x, y, d: float(x.sum()), causes.READ),
    "an f-string": (lambda x, y, d: f"{x.sum():.2f}", causes.READ),
    "print": (lambda x, y, d: str(y), causes.READ),
    "tolist": (lambda x, y, d: y.tolist(), causes.READ),
    "cpu": (lambda x, y, d: x.detach().cpu().numpy(), causes.READ),
    "to the CPU": (lambda x, y, d: x.to("cpu", torch.float16), causes.READ),
    "a slice's end": (lambda x, y, d: x[: y[2]], causes.READ),
    "a tensor of losses": (lambda x, y, d: torch.tensor([x.sum(), x.mean()]), causes.READ),
    "equal": (lambda x, y, d: torch.equal(x, x + 1), causes.READ),
    "if": (lambda x, y, d: 1 if x.isnan().any() else 0, causes.BRANCH),
    "max": (lambda x, y, d: max(x.sum(), 1), causes.BRANCH),
    "a mask": (lambda x, y, d: x[y > 1], causes.MASK),
    "a mask on a later axis": (lambda x, y, d: x[:, y[:3] > 1], causes.MASK),
    "rows into a mask": (lambda x, y, d: assign(x, y > 1, x[:2].clone()), causes.MASK),
    "nonzero": (lambda x, y, d: torch.where(y > 1), causes.SHAPE),
    "unique": (lambda x, y, d: y.unique(), causes.SHAPE),
    "bincount": (lambda x, y, d: y.bincount(), causes.SHAPE),
    "one_hot": (lambda x, y, d: F.one_hot(y), causes.SHAPE),
    "repeats": (lambda x, y, d: x.repeat_interleave(y, 0), causes.SHAPE),
    "a constant": (lambda x, y, d: torch.tensor(2.0, device=d), causes.CONSTANT),
    "new_tensor": (lambda x, y, d: x.new_tensor([1, 2]), causes.CONSTANT),
    "Normalize": (lambda x, y, d: v2.Normalize([0.5] * 3, [0.2] * 3)(x), causes.CONSTANT),
    "to": (lambda x, y, d: torch.ones(4).to(d), causes.COPY),
    "cuda": (lambda x, y, d: torch.ones(4).cuda(), causes.COPY),
    "type_as": (lambda x, y, d: torch.ones(4).type_as(x), causes.COPY),
    "an array": (lambda x, y, d: torch.as_tensor(np.ones(3), device=x.device), causes.COPY),
    "copy_": (lambda x, y, d: y.copy_(torch.arange(4)), causes.COPY),
    "a CPU index": (lambda x, y, d: x[torch.randperm(4)], causes.CPU_INDEX),
    "a list as index": (lambda x, y, d: x[:, [2, 1, 0]], causes.CPU_INDEX),
    "inv": (lambda x, y, d: torch.linalg.inv(x[0, 0] + 9 * torch.eye(8, device=d)), causes.CHECK),
    "ctc": (lambda x, y, d: F.ctc_loss(x[:, 0], y[1:2].expand(8, 1), [4] * 8, [1] * 8), causes.CTC),
}  # fmt: skip
NO_WAITS = {
    "where": lambda x, y, d: torch.where(x > 0.5, x, 0),
    "a number into a mask": lambda x, y, d: assign(x, x > 0.5, 0),
    "a number into a slice": lambda x, y, d: assign(x, slice(2), 1),
    "an index on the device": lambda x, y, d: x[torch.randperm(4, device=d)],
    "a CPU's number": lambda x, y, d: x * torch.rand(()).item() * torch.rand(()),
    "a CPU's mask": lambda x, y, d: x + len(torch.ones(3)[torch.rand(3) > 0.5].tolist()),
    "non_blocking": lambda x, y, d: torch.ones(4).to(d, non_blocking=d.type == "cuda"),
    "already there": lambda x, y, d: torch.as_tensor(x.to(d).float(), device=d),
    "full": lambda x, y, d: torch.full((3,), 2.0, device=d),
    "sizes": lambda x, y, d: x[: len(y) - 1].reshape(x.numel() // 4, -1),
    "one_hot of a size": lambda x, y, d: F.one_hot(y, 4),
    "even repeats": lambda x, y, d: x.repeat_interleave(2, 0),
    "pad_sequence": lambda x, y, d: nn.utils.rnn.pad_sequence([y, y[:2]]),
    "MixUp and CutMix": lambda x, y, d: v2.CutMix(num_classes=4)(*v2.MixUp(num_classes=4)(x, y)),
}


@pytest.mark.parametrize("name", WAITS)
def test_a_wait_is_named_with_its_cause_at_the_users_line(name):
    line, cause = WAITS[name]
    found = find_syncs(on_images(line))
    assert {(one.cause, one.fix) for one in found} == {cause}
    assert {one.file for one in found} == {__file__}
    assert found[0].line == line.__code__.co_firstlineno or "assign" in inspect.getsource(line)


@pytest.mark.parametrize("name", NO_WAITS)
def test_a_look_alike_is_no_wait(name):
    assert find_syncs(on_images(NO_WAITS[name])) == []


@pytest.mark.cuda
@pytest.mark.parametrize("name", [*WAITS, *NO_WAITS])
def test_pytorchs_detector_agrees(name):
    step = on_images(NO_WAITS.get(name) or WAITS[name][0])(torch.device("cuda"))
    step()
    assert bool(detected_syncs(step)) == (name in WAITS)


def test_a_deep_copy_stays_on_the_device_as_an_average_of_the_weights_needs():
    def make_step(device):
        model = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3)).to(device)
        pairs = list(zip(copy.deepcopy(model).buffers(), model.buffers(), strict=True))
        return lambda: [average.copy_(now).add_(now) for average, now in pairs]

    assert find_syncs(make_step) == []


def test_a_copy_to_the_cpu_that_is_read_too_soon_is_named_as_a_race():
    def read(x, between):
        copied = x.to("cpu", non_blocking=True)
        between()
        return copied.sum()

    for between, cause in [
        (list, causes.RACE),
        (lambda: torch.cuda.synchronize(), causes.EXPLICIT),
    ]:
        found = find_syncs(on_images(lambda x, y, d, between=between: read(x, between)))
        assert [one.cause for one in found] == [cause.cause]


def training(make_model, loss_of, *, scaled=False, **options):
    def make_step(device):
        model, scaler = make_model().to(device).train(), torch.amp.GradScaler(enabled=scaled)
        optimizer = torch.optim.AdamW(model.parameters(), **options)

        def step():
            with torch.autocast(device.type, enabled=scaled):
                loss = loss_of(model, device)
            scaler.scale(loss).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            scaler.step(optimizer)
            scaler.update()
            optimizer.zero_grad()

        return step

    return make_step


def linear_loss(model, device):
    return checkpoint(model, torch.rand(2, 3, device=device), use_reentrant=False).sum()


def test_the_scaler_waits_unless_the_optimizer_is_fused():
    (found,) = find_syncs(training(lambda: nn.Linear(3, 2), linear_loss, scaled=True))
    assert found.code == "scaler.step(optimizer)" and "grad_scaler.py" in found.inside
    assert not find_syncs(training(lambda: nn.Linear(3, 2), linear_loss, scaled=True, fused=True))


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["ResNet", "Swin", "Whisper"])
def test_it_follows_real_models(kind):
    swin = transformers.SwinConfig(image_size=56, embed_dim=8, depths=[1, 2], num_heads=[1, 1])
    whisper = transformers.WhisperConfig(d_model=12, encoder_layers=1, decoder_layers=1)
    make_model, shape, labels = {
        "ResNet": (resnet18, (2, 3, 32, 32), (2,)),
        "Swin": (lambda: transformers.SwinForImageClassification(swin), (2, 3, 56, 56), (2,)),
        "Whisper": (lambda: transformers.WhisperForConditionalGeneration(whisper), (1, 80, 3000), (1, 3)),
    }[kind]  # fmt: skip

    def loss_of(model, device):
        inputs, targets = torch.rand(shape, device=device), torch.randint(2, labels, device=device)
        is_plain = kind == "ResNet"
        loss = (
            F.cross_entropy(model(inputs), targets)
            if is_plain
            else model(inputs, labels=targets).loss
        )
        loss.item()
        return loss

    assert "loss.item()" in [one.code for one in find_syncs(training(make_model, loss_of))]
    assert len(find_syncs(training(make_model, loss_of))) == 1


def test_a_wait_in_a_later_step_or_in_a_loop_is_counted():
    def make_step(device):
        values, steps = torch.ones(3, device=device), iter(range(99))
        return lambda: next(steps) % 5 == 4 and [value.item() for value in values]

    assert [one.count for one in find_syncs(make_step, steps=10)] == [6]
    (asked,) = find_syncs(on_images(lambda x, y, d: torch.cuda.synchronize()))
    assert asked.cause == causes.EXPLICIT.cause


@pytest.mark.parametrize(
    ("line", "said"),
    [
        (lambda x, y, d: x.numpy(), "cannot follow.*x.numpy.*no NumPy array"),
        (lambda x, y, d: x + torch.ones(8), "cannot follow.*both the CPU and the GPU"),
        (lambda x, y, d: 1 / 0, "cannot follow.*ZeroDivisionError"),
        (lambda x, y, d: torch.ones(3).sum().item(), "did nothing on the device"),
    ],
)
def test_it_never_says_none_of_a_step_that_it_cannot_judge(line, said):
    with pytest.raises(RuntimeError, match=said):
        find_syncs(on_images(line))


def test_an_extensions_kernel_is_named_as_unknown():
    @torch.library.custom_op("mine::double", mutates_args=())
    def double(values: torch.Tensor) -> torch.Tensor:
        return 2 * values

    (found,) = find_syncs(on_images(lambda x, y, d: double(x)))
    assert found.cause == causes.UNKNOWN.cause


def test_it_leaves_a_model_the_generators_and_pytorch_as_they_were():
    model, synchronize = nn.Linear(3, 2), torch.cuda.synchronize
    weight, states = model.weight.detach().clone(), (torch.get_rng_state(), random.getstate())
    find_syncs(lambda d: lambda: model.to(d)(torch.rand(3, device=d) * random.random()))
    assert model.weight.is_cpu and torch.equal(model.weight, weight)
    assert torch.equal(torch.get_rng_state(), states[0]) and random.getstate() == states[1]
    assert torch.cuda.synchronize is synchronize


def test_diagnose_passes_on_what_pytorchs_detector_says(monkeypatch):
    """With a stand-in for the detector, which needs a GPU."""
    mode = [0]
    monkeypatch.setattr(torch.cuda, "get_sync_debug_mode", lambda: mode[-1])
    monkeypatch.setattr(torch.cuda, "set_sync_debug_mode", mode.append)
    monkeypatch.setattr("feedlab.diagnosis.examination.uses_a_gpu", lambda: True)

    def step(batch):
        if mode[-1]:
            warnings.warn("called a synchronizing CUDA operation", stacklevel=1)

    found = feedlab.diagnose(torch.utils.data.DataLoader(torch.rand(16, 2), 4), step)
    (advice,) = [one for one in found.advice if one.code == "host-sync"]
    assert "of test_syncs.py" in advice.message and mode == [0, "warn", 0]


@pytest.mark.cuda
def test_diagnose_names_a_wait_on_a_gpu():
    loader = torch.utils.data.DataLoader(torch.rand(16, 2), 4)
    found = feedlab.diagnose(loader, lambda batch: batch.cuda().sum().item())
    assert "host-sync" in [one.code for one in found.advice]
