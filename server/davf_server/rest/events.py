"""A run's changes as server-sent events."""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Depends, Header, Query, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.sse import EventSourceResponse, ServerSentEvent

from davf import DavfError, Run, Status
from davf_server.rest.backend import RunName, Server
from davf_server.rest.errors import Failure, Fault
from davf_server.rest.queries import LARGEST_NUMBER, EventsQuery

router = APIRouter(tags=["runs"])

_POLL_SECONDS = 0.25
_EPISODES_AT_ONCE = 1000


@dataclass
class Follower:
    """What one listener has been told about one run."""

    run: Run
    episode: int
    status: Status | None = None

    def news(self) -> list[ServerSentEvent]:
        """Return the status if it changed, then the episodes that ended, since the last call."""
        status, events = self.run.status(), []
        if status != self.status:
            self.status = status
            events.append(ServerSentEvent(event="status", data=status, id=str(self.episode)))
        if self.episode < status.episodes:
            for episode in self.run.episodes(after=self.episode, limit=_EPISODES_AT_ONCE):
                self.episode = episode.number
                events.append(ServerSentEvent(event="episode", data=episode, id=str(self.episode)))
        return events


def _follow(
    server: Server,
    name: RunName,
    last_event_id: Annotated[
        int | None, Header(ge=0, le=LARGEST_NUMBER, description="Resume after this episode.")
    ] = None,
) -> Follower:
    # A dependency runs before the stream begins, so an unknown run is still a plain 404.
    run = server.client.get_run(name)
    return Follower(run, run.last_status.episodes if last_event_id is None else last_event_id)


@router.get("/v1/runs/{name}/events", response_class=EventSourceResponse)
async def follow_run(
    request: Request,
    follower: Annotated[Follower, Depends(_follow)],
    query: Annotated[EventsQuery, Query()],
) -> AsyncIterator[ServerSentEvent]:
    """`status` at once and at every change, and `episode` for each that ends.

    If the run is deleted or the gRPC server goes away, the stream ends with `error`.
    """
    sent = 0
    while not request.app.state.stopping():
        try:
            events = await run_in_threadpool(follower.news)
        except DavfError as error:
            fault = Fault(code=error.status, message=str(error))
            yield ServerSentEvent(event="error", data=Failure(error=fault))
            return
        for event in events:
            yield event
            sent += 1
            if sent == query.limit:
                return
        await asyncio.sleep(0 if len(events) >= _EPISODES_AT_ONCE else _POLL_SECONDS)
