"""What people see: safe HTML and text made from the log, and the widgets that show it."""
