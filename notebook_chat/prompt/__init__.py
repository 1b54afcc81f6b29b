"""From history and a model to a request that the model accepts and that fits it."""
