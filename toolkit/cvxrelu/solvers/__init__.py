"""The refinement loop, the restricted models that it solves, and their polishing."""
