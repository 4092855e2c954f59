"""The options that shape a landmarks or radius graph."""

from davf_server.option import OptionGroup, option


class GraphOptions(OptionGroup):
    """How a window of episodes becomes a graph."""

    landmarks: int = option(
        256, "The most nodes that the graph has.", nodes=("landmarks",), ge=2, le=4096
    )
    history: bool = option(
        False,
        "Let the graph use each episode's history, if that explains rewards which the "
        "observation alone does not. Such a table reads its input as one episode from its start.",
        nodes=("landmarks",),
    )
