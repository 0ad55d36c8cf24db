"""Real Redis and PostgreSQL servers, on free loopback ports and in temporary directories.

Each context manager gives an object with a ledger `url`, and the means to break the server.
"""

import contextlib
import glob
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pytest
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

HOST = "127.0.0.1"
SLOTS = 16384


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        return int(probe.getsockname()[1])


def find_program(name: str, package: str) -> str:
    """The program's path. Without it the test is skipped, or in CI fails."""
    found = shutil.which(name) or max(glob.glob(f"/usr/lib/postgresql/*/bin/{name}"), default=None)
    if found:
        return found
    advice = f"{name} is not installed: `apt install {package}`, or `brew install {package.split('-')[0]}`"
    if os.environ.get("CI"):
        pytest.fail(advice)
    pytest.skip(advice)


def wait_until(condition: Callable[[], object], what: str, seconds: float = 30) -> None:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with contextlib.suppress(redis.RedisError, OSError):
            if condition():
                return
        time.sleep(0.02)
    raise TimeoutError(f"gave up waiting for {what}")


class Server:
    """A process that can be killed, frozen, and restarted with the same data and port."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.port = free_port()
        self.command: list[str] = []
        self.user: str | None = None

    def start(self) -> None:
        log = self.directory / "log"
        with log.open("ab") as output:
            self.process = subprocess.Popen(
                self.command, cwd=self.directory, stdout=output, stderr=output, user=self.user
            )
        wait_until(lambda: self.process.poll() is not None or self.is_ready(), self.command[0])
        if self.process.poll() is not None:
            raise RuntimeError(f"{self.command[0]} did not start:\n{log.read_text()[-2000:]}")

    def is_ready(self) -> bool:
        raise NotImplementedError

    def kill(self) -> None:
        self._signal(signal.SIGKILL)
        self.process.wait()

    def restart(self) -> None:
        self.kill()
        self.start()

    def freeze(self) -> None:
        self._signal(signal.SIGSTOP)

    def thaw(self) -> None:
        self._signal(signal.SIGCONT)

    def _signal(self, number: int) -> None:
        if self.process.poll() is not None:
            return
        self.process.send_signal(signal.SIGSTOP)  # so that it starts no more children
        listing = subprocess.run(["ps", "-A", "-o", "pid=,ppid="], capture_output=True, text=True, check=True)
        for pid, parent in map(str.split, listing.stdout.splitlines()):
            if int(parent) == self.process.pid:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(int(pid), number)
        self.process.send_signal(number)


class Redis(Server):
    """Every write is on disk before it is answered, unless `settings` (lines of redis.conf) say otherwise."""

    def __init__(self, directory: Path, settings: Sequence[str], program: str = "redis-server") -> None:
        super().__init__(directory)
        durable = ["appendonly yes", "appendfsync always", 'save ""'] if program == "redis-server" else []
        lines = [f"bind {HOST}", f"port {self.port}", *durable, *settings]
        (directory / "redis.conf").write_text("\n".join(lines) + "\n")
        self.command = [find_program(program, program), str(directory / "redis.conf")]
        self.url = f"redis://{HOST}:{self.port}/0"
        self.client: Any = redis.Redis(
            HOST, self.port, decode_responses=True, socket_timeout=5, retry=Retry(NoBackoff(), 0), protocol=2
        )

    def is_ready(self) -> bool:
        try:
            return bool(self.client.ping())
        except redis.AuthenticationError:
            return True

    def empty(self) -> None:
        self.client.flushall()


class Sentinels:
    """A primary, a replica and three Sentinels."""

    NAME = "ledger"

    def __init__(self, nodes: list[Redis], sentinels: list[Redis]) -> None:
        self.nodes = nodes
        self.sentinels = sentinels
        self.url = f"redis+sentinel://{','.join(f'{HOST}:{each.port}' for each in sentinels)}/{self.NAME}"

    @property
    def primary(self) -> Redis:
        return self._primary_according_to(self.sentinels[0])

    def wait_for_replica(self) -> None:
        """Wait until a replica has everything, and the Sentinels could promote it."""

        def is_promotable() -> bool:
            replicas = self.sentinels[0].client.sentinel_slaves(self.NAME)
            return any(each["flags"] == "slave" and each["master-link-status"] == "ok" for each in replicas)

        wait_until(is_promotable, "a replica")
        wait_until(lambda: self.primary.client.wait(1, 100), "the replica to catch up")

    def failover(self) -> None:
        """Kill the primary, wait for the replica's promotion, and bring the old primary back to follow it."""
        self.wait_for_replica()
        old = self.primary
        old.kill()
        wait_until(
            lambda: all(self._primary_according_to(each) is not old for each in self.sentinels), "a failover"
        )
        with (old.directory / "redis.conf").open("a") as settings:
            settings.write(f"replicaof {HOST} {self.primary.port}\n")
        old.start()

    def empty(self) -> None:
        self.primary.empty()

    def _primary_according_to(self, sentinel: Redis) -> Redis:
        port = sentinel.client.sentinel_get_master_addr_by_name(self.NAME)[1]
        return next(node for node in self.nodes if node.port == port)


class Cluster:
    """Three primaries."""

    def __init__(self, nodes: list[Redis]) -> None:
        self.nodes = nodes
        self.url = f"redis+cluster://{','.join(f'{HOST}:{node.port}' for node in nodes)}"

    def owner(self, slot: int) -> Redis:
        ranges = self.nodes[0].client.execute_command("CLUSTER", "SLOTS")
        port = next(primary[1] for first, last, primary, *_ in ranges if first <= slot <= last)
        return next(node for node in self.nodes if node.port == port)

    def slot_of(self, account: str) -> int:
        from billing.backends.redis.buckets import SLOTS, bucket_of

        return SLOTS[bucket_of(account)]

    def move_slot(self, slot: int, pause: float = 0) -> None:
        """Move a slot to the next node, as a resharding does, pausing after each key."""
        source = self.owner(slot)
        target = self.nodes[(self.nodes.index(source) + 1) % len(self.nodes)]
        source_id, target_id = (node.client.execute_command("CLUSTER", "MYID") for node in (source, target))
        target.client.execute_command("CLUSTER", "SETSLOT", slot, "IMPORTING", source_id)
        source.client.execute_command("CLUSTER", "SETSLOT", slot, "MIGRATING", target_id)
        while keys := source.client.execute_command("CLUSTER", "GETKEYSINSLOT", slot, 1 if pause else 100):
            source.client.migrate(HOST, target.port, keys, 0, 5000)
            time.sleep(pause)
        for node in dict.fromkeys([target, source, *self.nodes]):
            node.client.execute_command("CLUSTER", "SETSLOT", slot, "NODE", target_id)

    def empty(self) -> None:
        for node in self.nodes:
            node.empty()


class Postgres(Server):
    def __init__(self, directory: Path, settings: Sequence[str]) -> None:
        super().__init__(directory)
        self._programs = Path(find_program("initdb", "postgresql")).resolve().parent
        if os.geteuid() == 0:  # PostgreSQL will not run as root
            self.user = "nobody"
            shutil.chown(directory, self.user)
        create = [
            self._programs / "initdb",
            *["-D", "data", "-U", "tokentill", "-A", "trust", "-E", "UTF8", "--locale=C", "--no-sync"],
        ]
        subprocess.run(create, cwd=directory, user=self.user, check=True, capture_output=True)
        settings = [f"listen_addresses={HOST}", f"port={self.port}", "unix_socket_directories=", *settings]
        self.command = [str(self._programs / "postgres"), "-D", "data", *(f"--{each}" for each in settings)]
        self.url = f"postgresql://tokentill@{HOST}:{self.port}/postgres"

    def is_ready(self) -> bool:
        with socket.create_connection((HOST, self.port)):
            return "ready" in (self.directory / "data/postmaster.pid").read_text().split()

    def kill(self) -> None:
        """Stop as a crash does, with no checkpoint. SIGKILL would leave its shared memory behind."""
        self.thaw()
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()

    def execute(self, sql: str) -> None:
        subprocess.run([self._programs / "psql", "-XqwvON_ERROR_STOP=1", "-c", sql, self.url], check=True)

    def empty(self) -> None:
        self.execute("SET client_min_messages = warning; DROP SCHEMA public CASCADE; CREATE SCHEMA public")


@contextlib.contextmanager
def _directory() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="tokentill-", ignore_cleanup_errors=True) as name:
        yield Path(name)


@contextlib.contextmanager
def _running(server: Server) -> Iterator[None]:
    try:
        server.start()
        yield
    finally:
        server.kill()


@contextlib.contextmanager
def redis_server(*settings: str, program: str = "redis-server") -> Iterator[Redis]:
    with _directory() as directory, _running(server := Redis(directory, settings, program)):
        yield server


def self_signed(directory: Path) -> tuple[Path, Path]:
    """A key and a certificate for the loopback address."""
    key, certificate = directory / "key.pem", directory / "certificate.pem"
    request = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -subj /CN=test -addext"
    files = ["-keyout", str(key), "-out", str(certificate)]
    openssl = [find_program("openssl", "openssl"), *request.split(), f"subjectAltName=IP:{HOST}", *files]
    subprocess.run(openssl, check=True, capture_output=True)
    return key, certificate


@contextlib.contextmanager
def tls_redis_server() -> Iterator[Redis]:
    """Its `url` is the TLS port's. Its `client` uses the plain one."""
    with _directory() as directory:
        (key, certificate), port = self_signed(directory), free_port()
        tls = f"tls-port {port}", f"tls-cert-file {certificate}", f"tls-key-file {key}", "tls-auth-clients no"
        with redis_server(*tls) as server:
            server.url = f"rediss://{HOST}:{port}/0?ssl_ca_certs={certificate}"
            yield server


@contextlib.contextmanager
def redis_sentinels(*settings: str) -> Iterator[Sentinels]:
    settings = ("repl-diskless-sync-delay 0", *settings)
    with contextlib.ExitStack() as stack:
        primary = stack.enter_context(redis_server(*settings))
        replica = stack.enter_context(redis_server(f"replicaof {HOST} {primary.port}", *settings))
        wait_until(lambda: replica.client.info()["master_link_status"] == "up", "replication")
        watch = (
            f"sentinel monitor {Sentinels.NAME} {HOST} {primary.port} 2",
            f"sentinel down-after-milliseconds {Sentinels.NAME} 500",
            f"sentinel failover-timeout {Sentinels.NAME} 2000",
        )
        sentinels = [stack.enter_context(redis_server(*watch, program="redis-sentinel")) for _ in range(3)]
        wait_until(
            lambda: all(len(each.client.sentinel_sentinels(Sentinels.NAME)) == 2 for each in sentinels),
            "the Sentinels to meet",
        )
        yield Sentinels([primary, replica], sentinels)


@contextlib.contextmanager
def redis_cluster(*settings: str) -> Iterator[Cluster]:
    with contextlib.ExitStack() as stack:
        nodes: list[Redis] = []
        for number in range(3):
            bus = free_port()
            node = stack.enter_context(redis_server("cluster-enabled yes", f"cluster-port {bus}", *settings))
            first, last = SLOTS * number // 3, SLOTS * (number + 1) // 3 - 1
            node.client.execute_command("CLUSTER", "SET-CONFIG-EPOCH", number + 1)
            node.client.execute_command("CLUSTER", "ADDSLOTSRANGE", first, last)
            for other in nodes:
                other.client.execute_command("CLUSTER", "MEET", HOST, node.port, bus)
            nodes.append(node)
        wait_until(
            lambda: all(
                "cluster_state:ok" in node.client.execute_command("CLUSTER", "INFO") for node in nodes
            ),
            "the cluster to form",
        )
        yield Cluster(nodes)


@contextlib.contextmanager
def postgres_server(*settings: str) -> Iterator[Postgres]:
    """`settings` are such as "fsync=off"."""
    with _directory() as directory, _running(server := Postgres(directory, settings)):
        yield server
