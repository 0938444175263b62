"""Asking a language model for scenes and variants: clients, prompts, a cache, and the checks on each reply."""
