"""The public functions and their results: where the parts below are joined."""
