"""Variators: from a scene to edited scenes and their captions."""
