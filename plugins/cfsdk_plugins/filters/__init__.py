"""Filters: which members of a set to keep."""
