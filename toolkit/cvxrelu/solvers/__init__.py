"""The methods that propose networks. Start at `routes.py`. Each folder holds one family of methods."""
