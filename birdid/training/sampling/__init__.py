"""From labelled recordings to batches, for each kind of network. Only the images need torch."""
