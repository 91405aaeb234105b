"""The only public service. It checks requests, and carries out what the loop asks for."""
