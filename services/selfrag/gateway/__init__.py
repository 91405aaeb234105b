"""The only public door: it checks requests, and carries out what the loop asks for. Internal."""
