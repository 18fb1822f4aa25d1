"""Read problem files and tables as people save them, and write tables that stay text."""
