"""Keeping the conversation in step with the cells of a notebook."""
