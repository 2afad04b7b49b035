"""Running models over recordings."""
