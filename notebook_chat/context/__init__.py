"""Mentions: finding them in a prompt, and the files, cells and outputs that they attach."""
