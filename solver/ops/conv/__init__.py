"""The convolution families, in all three directions."""
