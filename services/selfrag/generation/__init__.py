"""Everything that needs the language model. Internal."""
