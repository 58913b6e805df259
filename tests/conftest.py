import os

# Google's client libraries would otherwise probe for a cloud metadata server.
os.environ["NO_GCE_CHECK"] = "true"
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")


def pytest_itemcollected(item):
    if item.path.parent.name == "contract":
        item.add_marker("portable")
