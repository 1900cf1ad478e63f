"""Jobs on many machines. Celery carries orders to the workers; Redis holds all else they share.

The server runs the search loop on an `executor.RemoteExecutor`. Each call becomes an order, which a
worker's `tasks.TaskHandler` carries out on a local executor.
"""
