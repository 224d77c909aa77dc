import json
import subprocess
import sys

import pytest
import torch

from feedlab.base.paths import course_dir

BENCHMARKS = course_dir() / "benchmarks"
ABSENT = [
    "accelerate",
    "datasets",
    "IPython",
    "matplotlib",
    "pandas",
    "psutil",
    "timm",
    "transformers",
]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it chooses its cores")
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_it_times_every_pipeline_with_only_torch_and_no_network(device, tmp_path, monkeypatch):
    for name in ABSENT:
        (tmp_path / f"{name}.py").write_text(f"raise ModuleNotFoundError(name={name!r})")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "downloads"))
    if device == "cpu":
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    command = [sys.executable, BENCHMARKS / "run.py", "resnet50", "--json", tmp_path / "out.json"]
    subprocess.run(command, check=True)
    result = json.loads((tmp_path / "out.json").read_text())["resnet50"]
    assert result["device"] == (
        "the CPU, as a test only" if device == "cpu" else torch.cuda.get_device_name()
    )
    for model, count in {"ResNet-50": 6, "ResNet-18": 4}.items():
        rates = result[model]["samples_per_second"]
        assert len(rates.keys() - {"timm's loader", "DALI"}) == count and all(rates.values())
        assert result[model]["cores_needed"].keys() == rates.keys()
    assert len(result["waits"]) == 6
    assert not (tmp_path / "downloads").exists()


def test_it_names_the_fewest_cores_or_else_the_share_that_is_reached(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    from feeding import REPLAY, cores_needed

    rates = {"slow": {2: 100, 4: 640}, "quick": {2: 899, 4: 900}, REPLAY: {2: 950, 4: 1000}}
    assert cores_needed(rates) == {"slow": "over 4: at most 64%", "quick": "4", REPLAY: "2"}
