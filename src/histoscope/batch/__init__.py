"""Running a job over many slides."""
