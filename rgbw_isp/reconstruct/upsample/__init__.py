"""Predicting what a finer or different sensor would have recorded."""
