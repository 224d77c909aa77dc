import numpy as np
import torch

PACE = "max((waiting + computing) / workers, computing / cores, step)"


def shares_by_search(stacks):
    names = {name for stack in stacks for name in stack}
    return {name: np.mean([name in stack for stack in stacks]).round(4) for name in names}


def pace_as_rates(waiting, computing, step, workers, cores):
    if workers == 0:
        return sum([waiting, computing, step])
    return 1 / min(workers / (waiting + computing), cores / computing, 1 / step)


def bytes_by_a_queue(batch, workers, prefetch):
    total, queue = 0, [batch]
    while queue and workers:
        value = queue.pop()
        if isinstance(value, torch.Tensor):
            total += value.numel() * value.element_size()
        elif isinstance(value, dict | list | tuple):
            queue.extend(value.values() if isinstance(value, dict) else value)
    return total + total * workers * prefetch


def utilisation_by_edges(kernels, seconds):
    edges = sorted({edge for kernel in kernels for edge in kernel})
    spans = zip(edges, edges[1:], strict=False)  # noqa: RUF007
    return sum(b - a for a, b in spans if any(s <= a and b <= e for s, e in kernels)) / seconds


WRONG = {
    "13-total": [
        ("set(stack)", "stack", "in a stack twice"),
        ("set(stack)", "stack[-1:]", "and you give it 0.25."),
        ("count / len(stacks)", "count / counts.total()", "of the 4 stacks"),
    ],
    "13-pace": [
        ("computing / cores, ", "", "the cores are the bottleneck"),
        ("computing / cores", "(waiting + computing) / cores", "the bottleneck, so a batch takes"),
        ("return waiting + computing + step", "return max(waiting + computing, step)", "nothing overlaps"),
    ],
    "13-shared": [
        ("prefetch + 1", "prefetch", "leaves out the batch"),
        ("value.nbytes", "4 * value.numel()", "a uint8 tensor"),
        ("torch.is_tensor(value)", 'hasattr(value, "nbytes")', "a NumPy array"),
        (" if workers else 0", "", "workers=0"),
    ],
    "13-utilisation": [
        ("max(start, covered)", "start", "overlap twice"),
        ("sorted(kernels)", "kernels", "[(7, 8), (1, 2)]"),
        ("max(covered, end)", "end", "[(1, 9), (2, 3), (4, 5)]"),
    ],
}  # fmt: skip
RIGHT = {
    "13-total": [shares_by_search, ("set(stack)", "dict.fromkeys(stack)")],
    "13-pace": [pace_as_rates, (PACE, f"torch.tensor({PACE})")],
    "13-shared": [bytes_by_a_queue, ("Mapping", "dict")],
    "13-utilisation": [utilisation_by_edges, ("busy / seconds", "round(busy / seconds, 4)")],
}
