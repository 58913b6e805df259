"""Prints every figure of docs/performance.md, or those of the benchmarks that are named."""

import argparse
import importlib
import time

NAMES = ["one_import", "last_layer", "tables", "slice_search", "shuffles", "handoff", "batching"]

parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of: {', '.join(NAMES)}")
names = parser.parse_args().names or NAMES
if unknown := sorted(set(names) - set(NAMES)):
    parser.error(f"there is no benchmark {unknown[0]}; choose from {', '.join(NAMES)}")
for name in names:
    print(f"## {name}\n", flush=True)
    start = time.perf_counter()
    importlib.import_module(f"benchmarks.{name}").main()
    print(f"That took {(time.perf_counter() - start) / 60:.1f} minutes.\n", flush=True)
