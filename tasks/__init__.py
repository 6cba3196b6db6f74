"""What a study is and what one unit does. Runs in a plain process, without Dask."""
