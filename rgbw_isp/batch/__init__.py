"""Many raws through one pipeline, on this machine or on a cluster."""
