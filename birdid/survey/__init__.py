"""Planning and running `predict`."""
