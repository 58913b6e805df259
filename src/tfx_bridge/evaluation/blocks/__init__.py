"""Turns records into blocks of the columns that an evaluation reads."""
