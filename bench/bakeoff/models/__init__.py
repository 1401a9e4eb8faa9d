"""Model families, the pipelines that they fit, and the ensembles that a run exports."""
