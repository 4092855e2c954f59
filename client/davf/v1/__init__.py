"""Stubs generated from proto/davf/v1 by `make stubs`."""
