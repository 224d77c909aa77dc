"""Settings for both the tests and the notebooks that nbval runs.

It is a plug-in so that `pytest -p workbook_plugin` can also check notebooks outside the checkout.
"""

import importlib.util
import os
import shutil
import tempfile

import pytest

import claims


def pytest_configure(config):
    # Every run starts cold, and leaves the reader's own cache alone.
    cache = tempfile.mkdtemp(prefix="feedlab-tests-")
    config.add_cleanup(lambda: shutil.rmtree(cache, ignore_errors=True))
    os.environ["FEEDLAB_CACHE"] = cache
    os.environ["FEEDLAB_OUTPUT"] = cache


def is_installed(module):
    try:
        return importlib.util.find_spec(module) is not None
    except ModuleNotFoundError:
        return False


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not importlib.import_module("torch").cuda.is_available():
        pytest.skip("needs an NVIDIA GPU")
    for extra in item.iter_markers("extra"):
        if not is_installed(*extra.args) and not os.environ.get("FEEDLAB_REQUIRE_EXTRAS"):
            pytest.skip(f"needs {extra.args[0]}")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """After nbval has run a cell, hold its output against what the lesson says of it."""
    result = yield
    if hasattr(item, "cell"):
        outputs = item.test_outputs or []
        noise = "".join(out["text"] for out in outputs if out.get("name") == "stderr")
        # Only in CI: elsewhere a slow network or a new library release may have its say.
        if noise and os.environ.get("CI"):
            pytest.fail(f"The cell wrote to stderr:\n{noise}", pytrace=False)
        text = claims.text_of(outputs)
        if "Skipped:" in text and os.environ.get("FEEDLAB_REQUIRE_EXTRAS"):
            pytest.fail(text, pytrace=False)
        if broken := claims.broken(item.path.name[:2], item.cell, outputs):
            pytest.fail(f"The text says that {broken}, but the cell gave:\n{text}", pytrace=False)
    return result
