"""Evaluators: benchmarks."""
