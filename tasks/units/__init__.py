"""What one unit does: score what is missing, answer its questions, and write its own file."""
