"""A next-token LSTM, whose labels exist only after Transform."""
