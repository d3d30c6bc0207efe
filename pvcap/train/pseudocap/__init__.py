"""PseudoCap: a teacher captions the objects of pseudo frames."""
