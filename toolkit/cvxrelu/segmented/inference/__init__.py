"""How sure a broken line is. These are statistical statements, given its number of kinks and a model of the noise."""
