"""Where labels and outputs come from: features, transform graphs and model signatures."""
