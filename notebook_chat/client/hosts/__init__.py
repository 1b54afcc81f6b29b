"""Where requests go, and with what credentials."""
