"""One training loop, and the kinds of tuning built on it."""
