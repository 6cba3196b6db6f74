"""The report for a browser, and the tables and figures for a manuscript."""
