from hypothesis import settings

import feedlab

pytest_plugins = ["workbook_plugin"]

settings.register_profile("quick", max_examples=60, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


def pytest_sessionstart():
    feedlab.setup()
