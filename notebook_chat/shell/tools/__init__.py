"""The tools of a notebook, and keeping Run All true to what their code did."""

RAN_IN_CHAT = "# This code ran in chat"  # how the cell that holds it begins
