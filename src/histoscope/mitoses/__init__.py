"""Finding mitoses, their hot spot and its score. Works on arrays and touches no user file."""
