"""The data model: scenes, claims, samples and sets."""
