"""The routes that list runs, their episodes and their diffusions."""

from typing import Annotated

from fastapi import APIRouter, Query

from davf.records import Diffusion, Episode
from davf.v1 import service_pb2 as pb
from davf_server.rest import bodies
from davf_server.rest.backend import RunName, Server
from davf_server.rest.queries import CurveQuery, DiffusionsQuery, EpisodesQuery, PageQuery

router = APIRouter(prefix="/v1/runs", tags=["runs"])


@router.get("")
def list_runs(server: Server, query: Annotated[PageQuery, Query()]) -> bodies.Runs:
    """Runs in the order of their names."""
    page = server.call("ListRuns", pb.ListRunsRequest(**query.model_dump()))
    runs = [bodies.Run.from_proto(server.client, run) for run in page.runs]
    return bodies.Runs(runs=runs, next_page_token=page.next_page_token)


@router.get("/{name}")
def get_run(server: Server, name: RunName) -> bodies.Run:
    """A run's settings, its counts and its diagnosis."""
    answer = server.call("GetRun", pb.GetRunRequest(run=pb.RunRef(name=name)))
    return bodies.Run.from_proto(server.client, answer.run)


@router.get("/{name}/episodes")
def list_episodes(
    server: Server, name: RunName, query: Annotated[EpisodesQuery, Query()]
) -> bodies.Episodes:
    """The episodes that have ended, oldest first."""
    request = pb.ListEpisodesRequest(run=pb.RunRef(name=name), **query.model_dump())
    page = server.call("ListEpisodes", request)
    episodes = [Episode.from_proto(episode) for episode in page.episodes]
    return bodies.Episodes(episodes=episodes, next_page_token=page.next_page_token)


@router.get("/{name}/curve")
def get_curve(server: Server, name: RunName, query: Annotated[CurveQuery, Query()]) -> bodies.Curve:
    """A learning curve. It leaves out a last episode that was cut short by stopping the agent."""
    request = pb.GetCurveRequest(run=pb.RunRef(name=name), **query.model_dump())
    stretches = list(server.call("GetCurve", request).stretches)
    columns = {field: [getattr(s, field) for s in stretches] for field in bodies.Curve.model_fields}
    return bodies.Curve(**columns)


@router.get("/{name}/diffusions")
def list_diffusions(
    server: Server, name: RunName, query: Annotated[DiffusionsQuery, Query()]
) -> bodies.Diffusions:
    """Diffusions, newest first, each with its options, its duration and its loss curve."""
    request = pb.ListDiffusionsRequest(run=pb.RunRef(name=name), **query.model_dump())
    page = server.call("ListDiffusions", request)
    diffusions = [Diffusion.from_proto(diffusion) for diffusion in page.diffusions]
    return bodies.Diffusions(diffusions=diffusions, next_page_token=page.next_page_token)
