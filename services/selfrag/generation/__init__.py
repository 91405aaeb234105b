"""The generation service: every call to the language model goes through it. Internal."""
