"""The options that shape a landmarks or radius graph."""

from davf_server.option import OptionGroup


class GraphOptions(OptionGroup):
    """How a window of episodes becomes a graph."""
