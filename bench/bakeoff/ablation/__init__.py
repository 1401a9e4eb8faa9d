"""A controlled experiment on a finished run: one parameter varied at a time."""
