"""A tuned classifier for a table with imbalanced string labels."""
