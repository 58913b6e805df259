"""Turns TFMA's files into the content of metrics.json. Only this part imports TFMA."""
