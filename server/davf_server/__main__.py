"""`python -m davf_server` is `davf-server`."""

from davf_server.cli import main

main()
