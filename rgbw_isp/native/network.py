"""The launcher of the native engine, which runs a whole network on one tile and one thread."""

# A frame's sides are multiples of this; so are the corners of tiles that must agree with it.
ALIGNMENT = 4
FEATURES = 18


def check_sizes(width: int, blocks: int, coarse_width: int, coarse_blocks: int) -> None:
    """These may come from a damaged file, and must not ask for all the memory."""
    if not (
        min(width, blocks, coarse_width, coarse_blocks + 1) > 0
        and max(width, coarse_width, 8 * blocks, 8 * coarse_blocks) <= 256
    ):
        raise ValueError("a network has 1 to 256 channels, and at most 32 blocks a level")
