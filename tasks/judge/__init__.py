"""From stored scores to a blend's weights, thresholds and results. Nothing here fits a model."""
