"""Learning from labels on top of an existing model, by linear heads on its embeddings. It needs no torch."""
