"""What counts as a record, and what to check next."""
