"""All that can be known before a fit: what the grid is, whether it can run, and what it will cost."""
