"""Where labels and scores come from: records, transform graphs and model signatures."""
