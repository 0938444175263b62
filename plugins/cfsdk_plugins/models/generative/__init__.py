"""Models that score a caption by how likely they are to say it."""
