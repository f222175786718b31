"""Decisions, as pure functions of plain data."""
