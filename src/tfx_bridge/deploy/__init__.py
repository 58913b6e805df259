"""What running elsewhere takes: this package as a wheel, and refusals of what cannot run."""
