"""How requests reach a server: the connection, the queue of batches and the private server."""
