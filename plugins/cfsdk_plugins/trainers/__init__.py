"""Trainers: from a model and sets to an adapter."""
