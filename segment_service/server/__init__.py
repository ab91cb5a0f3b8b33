"""The HTTP transport: sockets, limits, the fast lane and workers. The routes are in web/."""
