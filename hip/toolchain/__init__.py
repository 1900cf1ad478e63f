"""The compiler, the HIP headers and CK: finding them, or downloading them."""
