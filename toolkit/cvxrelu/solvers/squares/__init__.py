"""The methods for the squared loss without a shape."""
