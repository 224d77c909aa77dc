"""Run the benchmarks, on an otherwise idle machine. docs/performance.md explains the sections."""

import argparse
import json
import multiprocessing
import os
import platform
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module, metadata
from pathlib import Path

import torch

from harness import Report, Skipped

SECTIONS = [
    "fashion", "scaling", "jpegs", "crops", "accuracy", "augmentation", "audio", "tfrecord",
    "recipes", "ranks", "cuda", "resnet50", "stages", "remote", "startup", "redraws", "folders",
    "duplicates", "chat", "lessons",
]  # fmt: skip
LIBRARIES = {
    "accelerate", "datasets", "ipywidgets", "matplotlib", "numpy", "pillow", "pyarrow", "torch",
    "torchaudio", "torchcodec", "torchvision", "transformers",
    "kornia", "litdata", "nvidia-dali-cuda130", "opencv-python-headless", "spdl", "tensorflow-cpu",
    "tfrecord", "timm", "webdataset",
}  # fmt: skip
QUIET = {
    "HF_DATASETS_DISABLE_PROGRESS_BARS": "1",
    "LITDATA_DISABLE_VERSION_CHECK": "1",
    "TF_CPP_MIN_LOG_LEVEL": "3",
}


def describe_machine() -> Report:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    models = [line.split(":")[1].strip() for line in lines if line.startswith("model name")]
    installed = {
        found.name.lower().replace("_", "-"): found.version for found in metadata.distributions()
    }
    return {
        "system": f"{platform.system()} {platform.machine()}",
        "cpu": models[0] if models else platform.processor(),
        "torch_threads": torch.get_num_threads(),
        "gpu": torch.cuda.get_device_name() if torch.cuda.is_available() else None,
        "python": platform.python_version(),
        "libraries": {name: installed[name] for name in sorted(LIBRARIES & set(installed))},
    }


def run_section(name: str) -> Report:
    if sys.platform == "linux":
        multiprocessing.set_start_method("fork", force=True)  # for the rivals' workers
    with tempfile.TemporaryDirectory(prefix="feedlab-benchmark-") as scratch:
        os.environ.update(QUIET, FEEDLAB_CACHE=scratch)
        try:
            return import_module(f"bench_{name}").measure(Path(scratch))
        except Skipped as reason:
            print(f"\n{name}: skipped, because {reason}.", flush=True)
            return {"skipped": str(reason)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; default: all")
    parser.add_argument("--json", type=Path, help="write the results to this file too")
    options = parser.parse_args()
    if unknown := set(options.sections) - set(SECTIONS):
        parser.error(f"there is no section {min(unknown)!r}: choose from {', '.join(SECTIONS)}")
    results = {"machine": describe_machine()}
    print(results["machine"], flush=True)
    for name in options.sections or SECTIONS:
        # A process each, so that one section's threads and libraries cannot slow the next.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            results[name] = process.submit(run_section, name).result()
        if options.json:
            options.json.write_text(json.dumps(results, indent=1) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
