"""Losses: from scores and labels to a number."""
