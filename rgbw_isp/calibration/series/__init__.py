"""Estimators that work on series of darks and flats, in the file's own counts."""
