"""Published datasets and a lab's own files, turned into BIDS."""
