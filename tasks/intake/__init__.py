"""Taking a large table into a run folder, part by part."""
