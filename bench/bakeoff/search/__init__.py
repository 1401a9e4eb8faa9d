"""Searching one contender: its space, trials, workers, storage and final fit."""
