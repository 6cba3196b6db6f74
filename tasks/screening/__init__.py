"""What a data set says before any unit runs: how its rows must be split, and which columns may leak."""
