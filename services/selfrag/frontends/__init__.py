"""The command line, the web console, the OpenAI-compatible API and MCP. Each calls the gateway."""
