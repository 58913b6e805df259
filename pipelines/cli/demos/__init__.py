"""Choosing a demo pipeline, running it in its folder, and summing it up."""
