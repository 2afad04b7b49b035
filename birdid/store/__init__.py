"""The results folder: recordings, scores, embeddings and labels."""
