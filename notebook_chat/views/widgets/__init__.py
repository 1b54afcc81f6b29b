"""The live views, built from ipywidgets."""
