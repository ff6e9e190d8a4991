"""The command line: options and printing, and no logic."""
