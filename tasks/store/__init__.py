"""The run folder: the only state that a run has."""
