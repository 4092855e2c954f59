"""The query parameters of each route, with their defaults and bounds."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

LARGEST_NUMBER = 2**53


class Parameters(BaseModel):
    # A mistyped parameter would otherwise give the default's answer without a word.
    model_config = ConfigDict(extra="forbid")


class PageQuery(Parameters):
    page_size: int = Field(100, ge=1, le=10_000, description="A page may hold fewer.")
    page_token: str = Field(
        "", max_length=512, description="The `next_page_token` of the page before."
    )


class EpisodesQuery(PageQuery):
    thin: bool = Field(
        False, description="In place of a page, an even spread of episodes and the rare best."
    )


class CurveQuery(Parameters):
    stretches: int = Field(1000, ge=1, le=10_000, description="The most to give.")


class DiffusionsQuery(PageQuery):
    kept_only: bool = Field(False, description="Only those whose table is still stored.")


class TableQuery(Parameters):
    version: int | None = Field(None, ge=1, le=LARGEST_NUMBER, description="Absent: the latest.")
    series: str | None = Field(
        None, max_length=128, description="The latest table with one diffusion's options."
    )


class ValuesQuery(TableQuery):
    format: Literal["json", "csv", "npz"] = Field(
        "json", description="JSON comes in pages; CSV and NPZ hold the whole table."
    )
    page_size: int = Field(
        100_000, ge=1, le=100_000, description="Nodes in a page of JSON, which may hold fewer."
    )
    page_token: str = Field(
        "",
        pattern=r"^([0-9]{1,15}-[0-9]{1,15})?$",
        description="The `next_page_token` of the page before.",
    )


class PlaneQuery(TableQuery):
    x: int | None = Field(None, ge=0, description="The dimension across. Absent: a telling one.")
    y: int | None = Field(None, ge=0, description="The other dimension.")
    columns: int | None = Field(
        None,
        ge=1,
        le=512,
        description="The width of the rows that states of one dimension are folded into.",
    )


class HeatMapQuery(PlaneQuery):
    field: Literal["value", "potential"] = "value"
    scale: Literal["auto", "linear", "log"] = Field(
        "auto", description="Of the colours. `auto` is `log` where most values are tiny."
    )


class RouteQuery(Parameters):
    start: str = Field(description="An observation's numbers, parted by commas.")
    goal: str = Field(description="Another's or, in a goal environment, a `desired_goal`'s.")


class CellRouteQuery(PlaneQuery):
    start: int = Field(ge=0, description="A cell of the heat map that has the same parameters.")
    goal: int = Field(ge=0, description="Another.")


class EventsQuery(Parameters):
    limit: int | None = Field(None, ge=1, description="End after this many events.")
