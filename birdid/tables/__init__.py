"""Reading and writing tables; dates, numbers and positions as people type them."""
