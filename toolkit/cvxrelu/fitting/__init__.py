"""Penalised fitting: `fit`, and the stages of its solve."""
