import pytest

from tests.evaluation.drift.trips import train, trips


@pytest.fixture(scope="package")
def before(tmp_path_factory):
    return train(tmp_path_factory.mktemp("before"), trips(1500, 0))


@pytest.fixture(scope="package")
def after(tmp_path_factory):
    """Trained after the accident."""
    return train(tmp_path_factory.mktemp("after"), trips(1500, 1, cents=True, card="credit"))
