"""What the user asks for: the study file, its defaults, and the built-in studies."""
