"""The REST service and its web page. `app.create_app` puts the parts together."""
