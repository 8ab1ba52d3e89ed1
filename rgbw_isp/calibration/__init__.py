"""Estimators of a sensor's values, and the resolver that picks each value's source."""
