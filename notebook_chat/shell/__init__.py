"""The IPython shell and kernel: which cell runs, what it outputs, and the link to the page."""
