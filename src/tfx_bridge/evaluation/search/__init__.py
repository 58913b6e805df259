"""The search for weak slices, and the bins that it shares with `buckets`."""
