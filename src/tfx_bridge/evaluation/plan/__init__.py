"""Checks a job against its examples, graph and models, before any inference."""
