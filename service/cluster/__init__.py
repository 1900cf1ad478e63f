"""Jobs on many machines, through Celery and Redis.

The server runs the tuner on an `executor.RemoteExecutor`, whose calls become the Celery tasks of
`tasks.Tasks`. A worker's `handler.TaskHandler` runs each task on a local executor.
"""
