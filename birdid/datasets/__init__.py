"""Labelled recordings: manifests, annotations and splits."""
