"""Methods that propose networks. Start at `registry.py`; each folder is one family."""
