"""The options of `gcn`. The server reads them without importing torch."""

from typing import Literal

from davf_server.option import OptionGroup, option


class GcnOptions(OptionGroup):
    """Which network to train, and how."""

    preset: Literal["paper", "authors"] | None = option(
        None, "The paper's eq. 3, or the network in its authors' code.", methods=("gcn",)
    )
