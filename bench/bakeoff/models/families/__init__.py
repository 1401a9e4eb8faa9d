"""The built-in model families, and those that wrap a user's own estimator or Keras function."""
