"""Adds scored batches up into mergeable states, and turns those into each slice's results."""
