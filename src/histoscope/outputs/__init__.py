"""What people and other programs read: reports, summaries, pictures and GeoJSON."""
