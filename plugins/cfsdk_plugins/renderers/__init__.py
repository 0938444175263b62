"""Renderers: from scenes to images."""
