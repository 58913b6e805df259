import concurrent.futures
import fcntl
import os
import threading

import pytest
import tensorflow as tf

from tfx_bridge import storage
from tfx_bridge.data import load_dataset, load_tensors, save_dataset, save_tensors, store
from tfx_bridge.errors import BridgeError


@pytest.fixture(params=["locks", "no locks"])
def has_locks(request, monkeypatch):
    def unsupported(*_):
        raise OSError("Function not implemented")

    if request.param == "no locks":
        monkeypatch.setattr(fcntl, "flock", unsupported)
    return request.param == "locks"


def save_or_lose(value, folder):
    try:
        save_tensors(value, folder)
    except BridgeError as error:
        assert "Another save" in str(error)
        return None
    return value


def test_saves_in_threads_leave_one_whole_save(tmp_path, has_locks):
    barrier = threading.Barrier(3)

    def save(value):
        barrier.wait()
        return save_or_lose(value, tmp_path)

    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        for start in range(0, 60, 3):
            saved = set(pool.map(save, range(start, start + 3)))
            assert int(load_tensors(tmp_path)) in saved
            assert len(list(tmp_path.iterdir())) == 2
            assert not (has_locks and None in saved)


@pytest.mark.parametrize("step", ["exists", "sha256", "size", "read", "rename", "names_in"])
def test_a_whole_save_may_happen_before_any_step_of_another(tmp_path, has_locks, step, monkeypatch):
    real = getattr(storage, step)
    for place in range(12):
        calls = iter(range(100))
        returned = []

        def interrupted(*arguments, calls=calls, place=place, returned=returned):
            if next(calls, None) == place:
                returned.append(save_or_lose(2, tmp_path))
            return real(*arguments)

        save_tensors(0, tmp_path)
        with monkeypatch.context() as patch:
            patch.setattr("tfx_bridge.data.save_lock._TRIES", 1)
            patch.setattr(storage, step, interrupted)
            returned.append(save_or_lose(1, tmp_path))
        assert int(load_tensors(tmp_path)) in returned
        assert len(list(tmp_path.iterdir())) == 2


def test_a_save_that_is_overtaken_still_reads_its_source_and_wins(tmp_path):
    save_dataset(tf.data.Dataset.range(3), tmp_path)
    source = load_dataset(tmp_path)

    def rows():
        save_dataset(tf.data.Dataset.range(9), tmp_path)
        yield from source

    save_dataset(tf.data.Dataset.from_generator(rows, tf.int64, []), tmp_path)
    assert list(load_dataset(tmp_path).as_numpy_iterator()) == [0, 1, 2]
    assert len(list(tmp_path.iterdir())) == 2


def test_an_overlapping_save_of_the_other_kind_is_not_replaced(tmp_path):
    with store.Save(tmp_path, "dataset", tf.TensorSpec([])) as save:
        save_tensors(7, tmp_path)
        with pytest.raises(BridgeError, match="its own folder"):
            save.commit(0)
    assert load_tensors(tmp_path) == 7


def test_a_lock_of_the_users_own_on_the_folder_stops_no_save(tmp_path, monkeypatch):
    monkeypatch.setattr("tfx_bridge.data.save_lock._TRIES", 2)
    descriptor = os.open(tmp_path, os.O_RDONLY)
    fcntl.flock(descriptor, fcntl.LOCK_EX)
    save_tensors(1, tmp_path)
    save_tensors(2, tmp_path)
    os.close(descriptor)
    assert load_tensors(tmp_path) == 2
    assert len(list(tmp_path.iterdir())) == 2
