"""The extension: its magics, commands and chat cells."""
