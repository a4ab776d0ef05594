"""Reads and writes BIDS datasets."""
