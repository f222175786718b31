"""Figures. Importing any module here loads matplotlib, which takes a second."""
