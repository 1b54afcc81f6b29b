"""Python values as a model is told them: bounded, and the same in every run."""
