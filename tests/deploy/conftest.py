import pytest

from tests.deploy.warm_python import warm_python


@pytest.fixture(scope="session")
def task_python():
    with warm_python() as program:
        yield program
