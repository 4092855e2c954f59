"""The way to a server: the connection, the queue of batches and servers that a client starts."""
