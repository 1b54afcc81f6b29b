"""Messages, events, the log that holds them, and the history that follows from it."""
