"""`fast` and `dip`: a trained network, which `dip` first fits to the frame."""
