"""Where units run: the Dask graph, and local and SLURM clusters. It logs, and prints nothing."""
