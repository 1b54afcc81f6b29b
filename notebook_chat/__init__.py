"""Chat with any model in a Jupyter notebook, and switch models at any moment."""
