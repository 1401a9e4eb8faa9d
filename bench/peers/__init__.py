"""Benchmarks against other tools, and of bakeoff alone. docs/performance.md has the method."""
