"""Run the proxy on uvicorn: one worker or several, reloaded by SIGHUP and drained by SIGTERM."""

import asyncio
import gc
import logging
import os
import resource
import signal
from contextlib import suppress
from functools import partial
from pathlib import Path

import uvicorn
from uvicorn.supervisors import Multiprocess

from proxy.app import Tokentill
from proxy.config import Config
from proxy.errors import ConfigError
from proxy.gateway import load_setup, open_configured_ledger

log = logging.getLogger("tokentill")

KEEP_ALIVE_SECONDS = 75  # above the 60 s after which load balancers drop an idle connection
_OPEN_FILES = 2**16  # a stream takes two
_reloads: set[asyncio.Task[None]] = set()


def serve(path: Path, host: str, port: int, workers: int) -> None:
    """Raises ConfigError or LedgerError before it listens, if it cannot serve."""
    app = Tokentill(path)
    asyncio.run(_try_ledger(app.setup.config))
    _allow_many_sockets()
    config = uvicorn.Config(
        partial(_worker, path, app if workers == 1 else None),
        factory=True,
        host=host,
        port=port,
        workers=workers,
        lifespan="on",
        ws="none",
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        backlog=8192,
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=round(app.setup.config.drain_seconds),
    )
    try:
        socket = config.bind_socket()
    except SystemExit:  # uvicorn has logged why
        raise ConfigError(f"{host}:{port}", "cannot listen there: choose another --host or --port") from None
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # until a worker is ready for it; workers inherit this
    if workers > 1:
        _Supervisor(config, sockets=[socket]).run()
    else:
        signal.signal(signal.SIGTERM, lambda *_: None)  # uvicorn raises it again once it has drained
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([socket])


class _Supervisor(Multiprocess):
    def handle_hup(self) -> None:
        """uvicorn would replace the workers."""
        for process in self.processes:
            if process.pid:
                with suppress(ProcessLookupError):
                    os.kill(process.pid, signal.SIGHUP)


def _worker(path: Path, app: Tokentill | None) -> Tokentill:
    app = app or Tokentill(path)
    asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, _start_reload, app, path)
    # A request makes many short-lived objects and no cycles, so the collector can run far less often.
    gc.freeze()
    gc.set_threshold(50_000, 20, 100)
    return app


def _start_reload(app: Tokentill, path: Path) -> None:
    earlier = set(_reloads)
    task = asyncio.create_task(_reload(app, path, earlier))
    _reloads.add(task)
    task.add_done_callback(_reloads.discard)


async def _reload(app: Tokentill, path: Path, earlier: set[asyncio.Task[None]]) -> None:
    await asyncio.gather(*earlier)
    try:
        app.reconfigure(await asyncio.to_thread(load_setup, path))
    except Exception as error:  # a stage of the user's can raise anything
        log.error("reload_refused: %s. The old config stays in force.", error)
    else:
        log.info("reloaded: %s", path)


async def _try_ledger(config: Config) -> None:
    await (await open_configured_ledger(config)).close()


def _allow_many_sockets() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
