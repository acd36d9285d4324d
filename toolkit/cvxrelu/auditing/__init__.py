"""Check networks and claims independently of their source, with `audit`, `crosscheck` and `verify`."""
