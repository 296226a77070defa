"""The HTTP edge: the web page, the JSON API, Morphik's protocol and /metrics. Only a gateway with a port imports it."""
