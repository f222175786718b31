"""Scripted multi-turn conversations through batch APIs."""
