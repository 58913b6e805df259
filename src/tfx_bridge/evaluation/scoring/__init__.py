"""From a block to each head's outcomes, by slice."""
