"""The widgets, and what shows a turn in a notebook or a terminal."""
