"""The parts of the REST service. `service.api` puts them together."""
