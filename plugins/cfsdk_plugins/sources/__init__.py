"""Sources: from a data set to samples."""
