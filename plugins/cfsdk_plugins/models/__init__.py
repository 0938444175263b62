"""Models: from images and texts to scores."""
