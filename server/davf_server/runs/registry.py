"""The server's runs, as the event loop sees them."""

import asyncio
import reprlib
import sqlite3
import time
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import TypeVar

import structlog

from davf.errors import AlreadyExists, DamagedData, LimitExceeded, NotFound
from davf.v1 import run_pb2, service_pb2
from davf_server.runs.keeper import Keeper
from davf_server.runs.loader import Loader
from davf_server.runs.memory import Memory
from davf_server.runs.run import Run, Shared
from davf_server.runs.scrubber import Scrubber
from davf_server.runs.spec import Spec, check_name, labelled
from davf_server.settings import Settings
from davf_server.store import database
from davf_server.store.damage import SETTINGS, Damage
from davf_server.store.opening import open_store
from davf_server.store.rebuild import is_corruption
from davf_server.store.store import Store

_Result = TypeVar("_Result")

log = structlog.get_logger()


class Registry:
    """Knows every run of a data folder, and keeps slow work off the event loop."""

    def __init__(self, data_dir: Path, settings: Settings) -> None:
        self._settings, self._damage = settings, Damage()
        self._path = data_dir / database.FILE_NAME
        writer, stored = open_store(self._path, self._damage)
        files = writer.files.prepare()
        memory = Memory(settings.memory_mb << 20, settings.idle_seconds)
        self.keeper = Keeper(writer, memory)
        loader = Loader(self.keeper, self._open_reader)
        self._shared = Shared(settings, memory, self._damage, loader)
        self.runs = {m.name: Run(key, m, summary, self._shared) for key, m, summary in stored}
        unknown = [self.runs[message.name] for _, message, summary in stored if not summary]
        self.keeper.start([(run.summarise, run) for run in unknown])
        self._reader = self._open_reader()
        self._reading = ThreadPoolExecutor(1, "reader")
        self._naming = asyncio.Lock()
        keys = [key for key, *_ in stored]
        self._scrubber = Scrubber(self._open_reader(), self.keeper, keys, files)

    def find(self, ref: service_pb2.RunRef) -> Run:
        """Return the run that a request names."""
        run = self.runs.get(ref.name)
        if run is None and not ref.id:
            raise NotFound(f"there is no run {reprlib.repr(ref.name)}; create it first")
        if run and ref.id not in ("", run.id):
            self._damage.check(run.key, SETTINGS)  # Its id is lost.
        if run is None or ref.id not in ("", run.id):
            fate = "deleted and its name used again" if run else "deleted, or is on another server"
            raise NotFound(f"run {reprlib.repr(ref.name)} was {fate}")
        return run

    async def create(self, request: service_pb2.CreateRunRequest) -> Run:
        """Create a run, or with `exist_ok` return one that matches."""
        check_name(request.name)
        spec = Spec.from_proto(request.settings)
        # Shielded, since a caller that hangs up must not leave a run in the store alone.
        return await asyncio.shield(self._create(request, spec))

    async def delete(self, run: Run) -> None:
        """Delete a run and all that it stored."""
        await asyncio.shield(self._delete(run))

    async def read(self, query: Callable[[Store], _Result]) -> _Result:
        """Run a query on what has been committed."""
        loop = asyncio.get_running_loop()
        try:
            return await loop.run_in_executor(self._reading, query, self._reader)
        except (sqlite3.Error, OSError) as error:
            if is_corruption(error):
                await self.keeper.rebuild()
            raise DamagedData(f"the server cannot read its store ({error})") from None

    def close(self) -> None:
        """Finish all that is queued."""
        self._scrubber.close()
        self._shared.loader.close()
        self._reading.shutdown()
        self._reader.db.close()
        self.keeper.close()

    def _open_reader(self) -> Store:
        return Store(database.open_reader(self._path), self._path.parent, self._damage)

    async def _create(self, request: service_pb2.CreateRunRequest, spec: Spec) -> Run:
        name = request.name
        async with self._naming:
            if run := self.runs.get(name):
                if not request.exist_ok:
                    raise AlreadyExists(
                        f"run {name!r} exists; join it with exist_ok, or choose another name"
                    )
                run.spec.check_matches(name, spec)
                if (message := labelled(run.message, request)) != run.message:
                    await self.keeper.submit(
                        partial(Store.update_run, run=run.key, message=message)
                    )
                    run.message = message
                return run
            if len(self.runs) >= self._settings.max_runs:
                raise LimitExceeded(
                    f"the server holds {len(self.runs)} runs, which is its limit; delete some"
                )
            message = run_pb2.Run(
                name=name, id=uuid.uuid4().hex, settings=spec.to_proto(), created_at=time.time()
            )
            message = labelled(message, request)
            run = self.runs[name] = await self.keeper.submit(partial(self._insert, message=message))
        log.info("run created", run=name, nodes=spec.nodes)
        return run

    def _insert(self, store: Store, message: run_pb2.Run) -> Run:
        run = Run(store.insert_run(message), message, None, self._shared)
        run.summarise(store)
        run.save(store)
        run.publish()  # Nobody knows of it until the transaction has committed.
        return run

    async def _delete(self, run: Run) -> None:
        async with self._naming:
            await self.keeper.submit(run.delete, run)
            del self.runs[run.name]
        log.info("run deleted", run=run.name)
