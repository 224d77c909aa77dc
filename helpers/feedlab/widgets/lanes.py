"""The CPU and the GPU as two lanes in time, with a switch for each thing that makes one wait."""

from collections.abc import Callable, Sequence
from typing import Any

import ipywidgets
from matplotlib.patches import Patch

from feedlab.widgets.markup import GREEN, GREY, ORANGE, RED, SKY
from feedlab.widgets.panel import Panel, View, drawing, to_png

Operation = tuple[str, float, float]  # its name, and its milliseconds on the CPU and on the GPU
Bar = tuple[str, str, float, float]  # the lane, the operation's name, its start and its end
WAIT: Operation = ("wait", 0, 0)
STEPS_SHOWN, KERNELS = 3, 3  # the second for each part of a step
COLOURS = {
    "fetch": GREY,
    "copy and augment": ORANGE,
    "forward": SKY,
    "backward": GREEN,
    "wait": RED,
}
SWITCHES = {
    "copy": "a blocking copy",
    "constant": "a constant in the step",
    "mask": "a boolean mask",
    "branch": "an if on a tensor",
    "item": "loss.item()",
}


def one_step(fetch: float, launch: float, gpu: float, **on: bool) -> list[Operation]:
    """A training step, with a wait wherever a switch is `on`."""

    def part(name: str, share: float, kernels: int = KERNELS) -> list[Operation]:
        return [(name, share * launch / kernels, share * gpu / kernels)] * kernels

    def wait_if(switch: str) -> list[Operation]:
        return [WAIT] if on.get(switch) else []

    return [
        ("fetch", fetch, 0),
        *part("copy and augment", 0.05, 1), *wait_if("copy"),
        *wait_if("constant"), *part("copy and augment", 0.05, 1),
        *part("forward", 0.25), *wait_if("mask"), *part("forward", 0.05, 1), *wait_if("branch"),
        *part("backward", 0.6), *wait_if("item"),
    ]  # fmt: skip


def lanes_viewer(simulate: Callable[[Sequence[Operation]], Sequence[Bar]]) -> Panel:
    """Draw what `simulate(operations)` returns for a few training steps, under switches for waits.

    An operation is `(name, cpu_ms, gpu_ms)`, and one called "wait" makes the CPU wait. The result
    has a `(lane, name, start, end)` for each bar, in the lanes "CPU" and "GPU".
    """

    def step_time(step: list[Operation]) -> float:
        shorter, longer = (max(bar[3] for bar in simulate(step * count)) for count in (4, 5))
        return longer - shorter

    def draw(fetch: int, launch: int, gpu: int, **on: bool) -> View:
        step = one_step(fetch, launch, gpu, **on)
        with drawing(2.3) as figure:
            axes = figure.add_axes((0.07, 0.23, 0.91, 0.58))
            for lane, name, start, end in simulate(step * STEPS_SHOWN):
                if end > start:
                    height = 0.25 if name == "wait" else 0.7
                    look: Any = {"color": COLOURS[name], "edgecolor": "white", "linewidth": 0.5}
                    axes.barh(int(lane == "GPU"), end - start, height, start, **look)
            axes.set(xlim=(0, STEPS_SHOWN * (fetch + launch + gpu)), ylim=(1.6, -0.6))
            axes.set_yticks([0, 1], ["CPU", "GPU"])
            axes.set_xlabel("simulated time (ms), for three steps")
            names = {**{name: name for name in COLOURS}, "wait": "the CPU waits"}
            key = [Patch(color=COLOURS[name], label=label) for name, label in names.items()]
            figure.legend(handles=key, loc="upper center", ncols=len(key), frameon=False)
            each, least = step_time(step), step_time(one_step(fetch, launch, gpu))
            caption = (
                f"A simulation. A step takes {each:.1f} ms, against {least:.1f} ms with no waits. "
                f"The GPU is idle {max(0, 1 - gpu / each):.0%} of the time."
            )
            return View(to_png(figure), caption)

    controls: dict[str, Any] = {
        "fetch": ipywidgets.IntSlider(10, 0, 40, 2, description="CPU: fetch (ms)"),
        "launch": ipywidgets.IntSlider(10, 2, 60, 2, description="CPU: launch (ms)"),
        "gpu": ipywidgets.IntSlider(30, 5, 100, 5, description="GPU: step (ms)"),
    }
    for name, label in SWITCHES.items():
        controls[name] = ipywidgets.Checkbox(name == "item", description=label)
    return Panel(draw, controls)
