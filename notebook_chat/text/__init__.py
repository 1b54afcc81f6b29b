"""Any text made fit to store, send and show: valid, bounded, and with no secret in it."""
