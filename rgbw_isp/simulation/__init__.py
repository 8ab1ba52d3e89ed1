"""Simulated sensors: an ideal one, and a physical model."""
