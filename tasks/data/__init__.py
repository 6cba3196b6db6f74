"""From a user's file to checked arrays."""
