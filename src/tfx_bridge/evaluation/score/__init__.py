"""From a block of records to each head's outcomes, by slice."""
