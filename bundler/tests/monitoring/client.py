"""Asks each server of examples/monitoring in turn, without a pause, and prints a line for each request."""

import http.client
import socket
import ssl
import sys

TLS = ssl.create_default_context(cafile=sys.argv[1])
cache = None


def page(port, path, expected=b""):
    if port == 8443:
        connection = http.client.HTTPSConnection("localhost", port, context=TLS, timeout=60)
    else:
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    connection.request("GET", path)
    reply = connection.getresponse()
    body = reply.read()
    connection.close()
    assert reply.status == 200 and expected in body, reply.status


def ask_cache():
    """Keeps its connection, so that no restart can fall between two requests."""
    global cache
    connection, cache = cache or socket.create_connection(("127.0.0.1", 6379)), None
    connection.sendall(b"PING\r\n")
    assert b"NOAUTH" in connection.recv(100)
    cache = connection


def ask_db():
    with socket.create_connection(("127.0.0.1", 3306)) as connection:
        assert b"MariaDB" in connection.recv(200)


REQUESTS = {
    "web": lambda: page(8443, "/up"),
    "metrics": lambda: page(8443, "/api/v1/query?query=up", b'"success"'),
    "alertmanager": lambda: page(9093, "/api/v2/alerts"),
    "node-exporter": lambda: page(9100, "/metrics?collect[]=time", b"node_time"),
    "db-exporter": lambda: page(9104, "/metrics?collect[]=global_status", b"\nmysql_up 1"),
    "cache": ask_cache,
    "db": ask_db,
}
while True:
    for app, request in REQUESTS.items():
        try:
            request()
            print(app, "ok", flush=True)
        except Exception as error:
            print(app, "dropped", repr(error), flush=True)
