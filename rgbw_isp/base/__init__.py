"""Helpers that know nothing about images."""
