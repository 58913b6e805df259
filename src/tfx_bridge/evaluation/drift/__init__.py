"""Drift: what a model's features were like in training, and how far today's are from that."""
