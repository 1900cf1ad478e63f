"""Reading instances from C++."""
