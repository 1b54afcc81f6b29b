"""Calling a model: `calls.Client`, and the providers and protocols under it."""
