"""CK's DL kernel, which uses no matrix cores."""
