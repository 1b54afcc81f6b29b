"""Safe HTML and text made from the log, and exports. Nothing here needs a widget."""
