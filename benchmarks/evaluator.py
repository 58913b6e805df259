"""The Evaluator beside stock TFMA, Keras metrics and the bare forward pass."""

import argparse
import tempfile

import numpy as np

from benchmarks import evaluator_cases as cases, evaluator_workloads as workloads
from benchmarks.harness import Measurement, measure, print_table


def sequences(folder: str, size: int) -> None:
    measure(workloads.make_sequences, folder=folder, sizes=[size, 10 * size])
    data = {"folder": folder, "size": size}
    forward = {rows: measure(cases.forward_pass, **data, batch_size=rows) for rows in (3, 16)}
    ours = measure(cases.ours, **data, ignore_id=0)
    tenfold = measure(cases.ours, folder=folder, size=10 * size, ignore_id=0)
    masked = {**data, "example_weight_key": "mask", "most_rows": 16}
    one_hot = {"label_key": "dense_label", "preprocessing_function_names": ["one_hot"]}
    peers = {
        "Stock TFMA, one-hot labels": measure(cases.stock, **masked, sparse=False, **one_hot),
        "Stock TFMA, sparse labels": measure(cases.stock, **masked, sparse=True, label_key="label"),
        "Keras metrics, one-hot, no slices": measure(cases.keras_metrics, **data),
    }
    print(f"{size:,} sequences x {workloads.LENGTH} tokens x {workloads.DEPTH:,} classes\n")
    floors = {f"Forward pass, batches of {rows}": each for rows, each in forward.items()}
    _print({**floors, "Ours": ours, "Ours, 10 x the rows": tenfold}, peers, ours)


def table(folder: str, size: int) -> None:
    measure(workloads.make_table, folder=folder, sizes=[size, 10 * size])
    small, large = ({"folder": folder, "size": rows} for rows in (size, 10 * size))
    ours = measure(cases.ours, **small)
    runs = {
        "Forward pass": measure(cases.forward_pass, **small, batch_size=8192),
        "Ours": ours,
        "Ours, 10 x the rows": measure(cases.ours, **large),
        "Ours, 1,000 slices": measure(cases.ours, **small, slice_key="fine_group"),
        "Ours, 10 x the rows, 1,000 slices": measure(cases.ours, **large, slice_key="fine_group"),
    }
    peers = {"Stock TFMA": measure(cases.stock, **small, sparse=True, label_key="label")}
    print(f"{size:,} rows x {workloads.FLOATS} floats, {workloads.CLASSES} classes, 6 slices\n")
    _print(runs, peers, ours)


def _print(runs: dict[str, Measurement], peers: dict[str, Measurement], ours: Measurement) -> None:
    rows = [
        [name, run.seconds, run.seconds / ours.seconds, run.peak_gib]
        for name, run in {**runs, **peers}.items()
    ]
    print_table(["Case", "Seconds", "x ours", "Peak GiB"], rows)
    for name, peer in peers.items():
        for key, values in peer.result.items():
            np.testing.assert_allclose(
                values, ours.result[key], 1e-5, 1e-5, err_msg=f"{name} {key}"
            )
    print("The values agree within 1e-5, in every slice.\n", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["sequences", "table"])
    parser.add_argument("--sequences", type=int, default=2048)
    parser.add_argument("--rows", type=int, default=100_000)
    options = parser.parse_args()
    for work, size in ((table, options.rows), (sequences, options.sequences)):
        if options.only in (None, work.__name__):
            with tempfile.TemporaryDirectory() as folder:
                work(folder, size)


if __name__ == "__main__":
    main()
