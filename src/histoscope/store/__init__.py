"""Results and models on disk, with their format versions."""
