"""Hashes that are the same in every process."""

import numpy as np
import pandas as pd


def hashes(values: np.ndarray) -> np.ndarray:
    """Returns a uint64 for each of a vector's numbers or byte strings."""
    values = values + 0.0 if values.dtype.kind == "f" else values  # -0.0 is 0.0.
    return pd.util.hash_array(values, categorize=False)
