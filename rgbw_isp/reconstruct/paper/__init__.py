"""`dip-paper`: a random network, fitted to one mosaic from a noise input."""
