"""The options of `gcn`. The server reads them without importing torch."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from davf_server.option import OptionGroup, option

_TRAINING = ("preset", "inputs", "hidden", "epochs", "learning_rate", "smoothness", "warmup")


def _option(default: Any, description: str, **bounds: Any) -> Any:
    return option(default, description, methods=("gcn",), **bounds)


class GcnOptions(OptionGroup):
    """Which network to train, and how. An option left out takes its network's own default."""

    preset: Literal["paper", "authors"] | None = _option(
        None, "The paper's eq. 3, or the network in its authors' code."
    )
    network: bool = _option(True, "`false` returns the distance feature itself, untrained.")
    inputs: Literal["observations"] | None = _option(
        None, "Give the network each node's observation. A request's `features` do the same."
    )
    hidden: tuple[Annotated[int, Field(ge=1, le=1024)], ...] | None = _option(
        None, "The widths of the hidden layers, such as `[64, 46]`.", min_length=1, max_length=8
    )
    epochs: int | None = _option(None, "How many steps of Adam to take.", ge=1, le=10_000)
    learning_rate: float | None = _option(None, "Adam's step size.", gt=0, le=1)
    smoothness: float | None = _option(
        None, "The weight λ of the loss on differences between neighbours.", ge=0, le=1e6
    )
    warmup: int | None = _option(
        None, "In this many first epochs, every node but the sinks is labelled 0.", ge=0, le=10_000
    )
    device: Literal["auto", "cpu", "cuda"] = _option(
        "auto", "`auto` takes CUDA if there is one and the work is large enough to gain."
    )

    @model_validator(mode="after")
    def _check_network(self) -> Self:
        for name in _TRAINING:
            if not self.network and getattr(self, name) is not None:
                raise ValueError(f"option {name} needs a network; leave out network=false")
        if self.warmup is not None and self.preset is None:
            raise ValueError('option warmup applies to the presets; add preset="authors"')
        return self
