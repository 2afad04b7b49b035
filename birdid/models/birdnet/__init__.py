"""Turning BirdNET's files into birdid model files."""
