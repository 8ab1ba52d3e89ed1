"""Decoding and encoding files. Nothing here estimates or corrects."""
