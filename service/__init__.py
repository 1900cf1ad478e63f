"""Search, store, jobs, REST and the command line. It exports nothing, to keep `solve` quick."""
