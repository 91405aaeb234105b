"""The HTTP doors. Each is a thin layer over the gateway, which it reaches through a `Client`."""
