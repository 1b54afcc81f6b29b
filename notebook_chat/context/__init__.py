"""Mentions: bounded descriptions of values and files, to attach to a prompt."""
