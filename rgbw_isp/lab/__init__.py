"""Calibrating a real sensor from its shots, and measuring what it delivers."""
