"""Saves the samples, then fills the disk in one save and is killed in another."""

import json
import os
import resource
import signal
import sys
from pathlib import Path

import tensorflow as tf

from tests.data import samples
from tfx_bridge.data import batch_by_key, save_dataset, store

folder = Path(sys.argv[1])
samples.save_all(folder)
batch_by_key(tf.data.Dataset.range(2), abs)
report = {"modules": sorted({name.partition(".")[0] for name in sys.modules})}

# A limit on file size fails writes as a full disk does: in a shard, or only in the manifest.
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
limits = resource.getrlimit(resource.RLIMIT_FSIZE)
for name, rows in {"full in shard": 100_000, "full on close": 100, "full in manifest": 1}.items():
    resource.setrlimit(resource.RLIMIT_FSIZE, (200, limits[1]))
    try:
        save_dataset(tf.data.Dataset.range(rows), folder / name)
    except (OSError, tf.errors.OpError) as error:
        report[name] = str(error)
    resource.setrlimit(resource.RLIMIT_FSIZE, limits)
print(json.dumps(report), flush=True)


def die_once_shards_are_on_disk():
    for number in range(1_000_000):
        if number % 1024 == 0 and len(os.listdir(folder / "killed")) > 5:
            os.kill(os.getpid(), signal.SIGKILL)
        yield number


store._SHARD_BYTES = 1
rows = tf.data.Dataset.from_generator(die_once_shards_are_on_disk, tf.int64, [])
save_dataset(rows, folder / "killed")
