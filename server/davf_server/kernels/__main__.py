"""`python -m davf_server.kernels` compiles the kernels, so that no request waits for that."""

from davf_server.pipeline import warm

warm()
