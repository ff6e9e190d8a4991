"""Users' tables and annotation files."""
