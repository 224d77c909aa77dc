from hypothesis import settings

import feedlab

pytest_plugins = ["workbook_plugin"]

settings.register_profile("quick", max_examples=60, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


def pytest_sessionstart():
    feedlab.setup()


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="leave out notebooks and slow tests")


def pytest_collection_modifyitems(config, items):
    if config.getoption("--quick"):
        slow = {i for i in items if i.path.suffix == ".ipynb" or i.get_closest_marker("slow")}
        config.hook.pytest_deselected(items=list(slow))
        items[:] = [item for item in items if item not in slow]
