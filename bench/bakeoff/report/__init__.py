"""The pages and figures, drawn from a run folder alone."""
