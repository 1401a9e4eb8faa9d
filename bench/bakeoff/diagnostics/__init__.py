"""What the report draws beyond scores. It starts from a finished model, and may fail without costing it."""
