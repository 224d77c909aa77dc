import torch


def log_by_stacking(losses, every, log):
    recent = []
    for loss in losses:
        recent.append(loss.detach())
        if len(recent) == every:
            log(torch.stack(recent).cpu().numpy().mean())
            recent = []


def log_from_a_list(losses, every, log):
    recent = []
    for loss in losses:
        recent.append(loss.detach())
        if len(recent) == every:
            log(torch.tensor(recent).mean().item())
            recent = []


def log_on_the_cpu(losses, every, log):
    total = torch.zeros(())
    for step, loss in enumerate(losses, 1):
        total += loss.detach()
        if step % every == 0:
            log(total.item() / every)
            total.zero_()


def log_at_the_end(losses, every, log):
    values = torch.stack(list(losses)).tolist()
    for start in range(0, len(values) - every + 1, every):
        log(sum(values[start : start + every]) / every)


def mean_by_nan(losses, labels):
    return losses.masked_fill(labels == -100, torch.nan).nanmean().nan_to_num()


def mean_with_an_index(losses, labels):
    counted = losses[labels != -100]
    return counted.mean() if len(counted) else losses.new_zeros(())


def normalise_by_channel(mean, std, device):
    return lambda pixels: torch.stack([(pixels[:, 2 - n] / 255 - mean[n]) / std[n] for n in range(3)], 1)  # fmt: skip


WRONG = {
    "19-log": [
        ("total + loss.detach()", "total + loss.item() * torch.ones(())", "waits 12 time(s), where 3"),
        ("/ every)\n            total = 0", "/ every)", "The mean of the last 3"),
        ("total.item() / every", "total / every", "log a tensor"),
        ("total + loss.detach()", "total + loss.detach().to('cpu', non_blocking=True)", "can read garbage"),
        (log_from_a_list, "waits 12 time(s)"),
        (log_on_the_cpu, "not on a GPU"),
        (log_at_the_end, "after the steps [6, 6]"),
    ],
    "19-mask": [
        (mean_with_an_index, "boolean mask"),
        (mean_by_nan, "you hide it"),
        ("torch.where(counted, losses, 0)", "(counted * losses)", "With NaN"),
        (".clamp(min=1)", "", "every label ignored"),
        ("counted.sum().clamp(min=1)", "max(counted.sum(), 1)", "tests a value"),
        ("labels != -100", "labels > 0", "some labels ignored"),
    ],
    "19-constants": [
        ("pixels.flip(1)", "pixels[:, [2, 1, 0]]", "index is a list"),
        ("pixels.flip(1)", "pixels", "in BGR, should become"),
        (", device=device", "", "not on a GPU"),
    ],
}  # fmt: skip
RIGHT = {
    "19-log": [log_by_stacking, ("total.item() / every", "float(total / every)")],
    "19-mask": [("torch.where(counted, losses, 0)", "losses.masked_fill(~counted, 0)"), ("counted.sum().clamp(min=1)", "(counted.sum() + ~counted.any())")],
    "19-constants": [normalise_by_channel, ("pixels.flip(1) / 255", "pixels.float().flip(1).div(255)")],
}  # fmt: skip
