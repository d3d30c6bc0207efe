"""A model's results, in the frame of the user's own file."""
