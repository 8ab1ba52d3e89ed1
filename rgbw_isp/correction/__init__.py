"""Corrections of a raw image: levels, defects and lens shading."""
