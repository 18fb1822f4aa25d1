"""What a regression is made of: its loss, its design and its row weights."""
