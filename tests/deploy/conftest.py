import pytest

from tests.deploy import gcs_emulator
from tests.deploy.warm_python import warm_python


@pytest.fixture(scope="session")
def task_python():
    with warm_python() as program:
        yield program


@pytest.fixture(scope="module")
def cloud_storage():
    with gcs_emulator.cloud_storage() as objects:
        yield objects
