"""Readings become estimates, hypothesis verdicts, figures and reports."""
