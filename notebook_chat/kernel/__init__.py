"""All that knows IPython: magics, settings, cell identity and the built-in tools."""
