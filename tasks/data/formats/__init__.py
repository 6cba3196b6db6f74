"""From a file of any format, or a frame, to a table of cells."""
