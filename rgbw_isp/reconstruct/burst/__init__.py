"""Merging the frames of a burst, a bracket or a video into the picture of one of them."""
