"""The values that the other parts share: layouts, noise, raw images, profiles and frames.

They are NumPy values, and none of them needs PyTorch.
"""
