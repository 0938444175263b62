"""Parsers: from a sample to its scene."""
