import gc
import os

import pytest

# Google's client libraries would otherwise probe for a cloud metadata server.
os.environ["NO_GCE_CHECK"] = "true"
# TensorFlow otherwise clears 64 MB for each file that it reads from the Cloud Storage emulator.
os.environ["GCS_READ_CACHE_BLOCK_SIZE_MB"] = "1"
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")

pytest.register_assert_rewrite("tests.evaluation.like_stock.compare")

# TensorFlow and TFX hold millions of objects, and each full collection visits them all.
gc.set_threshold(50_000)

# Started first, so that both processes end at about the same time.
SLOWEST_FOLDERS = ["pipelines", "deploy", "evaluation/like_stock", "evaluation/gate", "evaluation"]


def folder_of(item):
    return item.path.parent.relative_to(item.config.rootpath / "tests").as_posix()


def pytest_itemcollected(item):
    # A folder's tests share costly pipeline runs, so they stay in one process.
    item.add_marker(pytest.mark.xdist_group(folder_of(item)))
    if folder_of(item) == "contract":
        item.add_marker("portable")


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: folder_of(item) not in SLOWEST_FOLDERS)
    gc.freeze()
