"""Searching one family: its space, trials, workers, storage and final fit."""
