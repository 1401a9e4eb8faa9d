"""The run folder: claiming it, writing it, opening it and predicting from it."""
