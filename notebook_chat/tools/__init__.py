"""Tools that a model may call: each is a spec and an async callable."""
