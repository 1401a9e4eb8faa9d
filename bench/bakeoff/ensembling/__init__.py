"""Chooses the members of each exported model on validation rows, and fits them."""
