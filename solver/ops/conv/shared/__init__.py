"""Parameters and rules that several convolution families share."""
