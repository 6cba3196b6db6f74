"""Speed, scale and rivals, each measured side by side."""
