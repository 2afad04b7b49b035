"""Teaching an existing model new species from its embeddings, without torch."""
