"""From predictions on the test rows to scores, intervals, the verdict and the gate."""
