"""Servers: where they are, what their models can do, and their wire protocols."""
