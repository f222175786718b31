"""The SQL store: its tables, its migrations, and every query."""
