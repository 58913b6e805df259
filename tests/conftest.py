import os

import pytest

# Google's client libraries would otherwise probe for a cloud metadata server.
os.environ["NO_GCE_CHECK"] = "true"
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")


def pytest_itemcollected(item):
    # A folder's tests share costly pipeline runs, so they stay in one process.
    item.add_marker(pytest.mark.xdist_group(item.path.parent.name))
    if item.path.parent.name == "contract":
        item.add_marker("portable")
