"""The formulas that turn a network and an oracle's answer into a claim. No solver is imported here."""
