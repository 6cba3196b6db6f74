"""What `import threshgrid` offers. The command line is a thin layer over it."""
