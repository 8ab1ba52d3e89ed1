"""Colour science: CIE formulas, camera matrices, output spaces and tone curves."""
