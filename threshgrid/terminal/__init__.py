"""What a person reads while a command or a Python call works, and when it ends."""
