"""The routes of the REST service, in one module for each resource."""
