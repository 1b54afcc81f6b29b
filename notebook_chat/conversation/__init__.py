"""The vocabulary and the record: messages, events, the log, and history as a fold of it."""
