"""Run the benchmarks, on an otherwise idle machine. docs/performance.md explains the sections."""

import argparse
import json
import platform
from importlib import import_module, metadata
from pathlib import Path

import torch

from harness import Report, Skipped

SECTIONS = ["cuda", "redraws", "lessons"]
LIBRARIES = {
    "accelerate", "datasets", "ipywidgets", "matplotlib", "numpy", "pillow", "pyarrow", "torch",
    "torchaudio", "torchvision", "transformers",
}  # fmt: skip


def describe_machine() -> Report:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    models = [line.split(":")[1].strip() for line in lines if line.startswith("model name")]
    installed = {found.name.lower(): found.version for found in metadata.distributions()}
    return {
        "system": f"{platform.system()} {platform.machine()}",
        "cpu": models[0] if models else platform.processor(),
        "torch_threads": torch.get_num_threads(),
        "gpu": torch.cuda.get_device_name() if torch.cuda.is_available() else None,
        "python": platform.python_version(),
        "libraries": {name: installed[name] for name in sorted(LIBRARIES & set(installed))},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; default: all")
    parser.add_argument("--json", type=Path, help="write the results to this file too")
    options = parser.parse_args()
    if unknown := set(options.sections) - set(SECTIONS):
        parser.error(f"there is no section {min(unknown)!r}: choose from {', '.join(SECTIONS)}")
    results = {"machine": describe_machine()}
    print(results["machine"])
    for name in options.sections or SECTIONS:
        try:
            results[name] = import_module(f"bench_{name}").measure()
        except Skipped as reason:
            results[name] = {"skipped": str(reason)}
            print(f"\n{name}: skipped, because {reason}.")
        if options.json:
            options.json.write_text(json.dumps(results, indent=1) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
