"""The davf server: it keeps a graph for each run and diffuses values over it."""
