"""The model folder, and running its graphs."""
