"""A survey's results in the formats of other tools."""
