"""Runs a plan's stages, checks the thresholds, audits the run, and writes TFMA's files."""
