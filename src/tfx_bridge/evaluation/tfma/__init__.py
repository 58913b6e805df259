"""Runs a plan on Beam, hands the outcomes to TFMA, and writes the results."""
