"""The ids of cells."""

FLEETING = "~"  # marks an id that no notebook file lists


def is_lasting(cell_id: str) -> bool:
    return bool(cell_id) and not cell_id.startswith(FLEETING)
