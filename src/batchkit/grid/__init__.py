"""The grid file: its schema, loading and templates, and its expansion to a graph of calls."""
