"""Runnable pipelines, their module files and the command line."""
