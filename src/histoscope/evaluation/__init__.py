"""Measuring results against annotations."""
