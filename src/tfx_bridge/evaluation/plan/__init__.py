"""Checks a job against its examples, graphs and models, and settles all that the run will do."""
