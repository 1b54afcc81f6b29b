"""Tools that a model may call: Python functions, and those of MCP servers."""
