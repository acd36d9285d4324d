"""The geometry of several inputs or outputs, whose models are dense."""
