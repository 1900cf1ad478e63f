"""Jobs on many machines. Celery carries orders to the workers; Redis holds all else they share.

The server runs the search loop on a `bench.RemoteBench`. Each of its calls becomes an order, which
a worker's `desk.Desk` carries out on a real bench.
"""
