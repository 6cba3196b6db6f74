"""From the units' answers to results, and from results to tables."""
