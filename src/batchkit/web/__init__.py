"""The dashboard: pages rendered on the server, from the same store as every command."""
