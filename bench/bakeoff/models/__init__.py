"""The contenders, how they see the data, and the model that a run exports."""
