"""Any slide format behind one `Slide`: its scale, its tissue, and streams of its blocks."""
