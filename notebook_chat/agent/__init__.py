"""Running turns: `Session`, selection, replay, the step loop, hooks, consent and summaries."""
