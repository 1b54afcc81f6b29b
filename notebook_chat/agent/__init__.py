"""The session: selection, the step loop, hooks, tools and replay."""
