"""Turns TFMA's files into the content of results.json. Only this part imports TFMA."""
