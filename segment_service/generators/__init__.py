"""The kinds of ID. Each module or folder here holds one, and `kinds.py` lists them."""
