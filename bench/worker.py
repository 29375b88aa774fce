"""A process that holds contenders and times their passes, and the parent's handle on it."""

from __future__ import annotations

import contextlib
import inspect
import os
import signal
import subprocess
import sys
import time
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection, Pipe
from typing import Any

from environments import interpreter
from harness import Amount, Contender, Timed, cache_folder

# A quick pass is repeated for this long, so that one sample outlasts the scheduler's noise.
SAMPLE_SECONDS = 0.1
QUIET = {"TF_CPP_MIN_LOG_LEVEL": "2", "NO_GCE_CHECK": "true", "RAY_USAGE_STATS_ENABLED": "0"}


class ContenderError(Exception):
    """A contender raised, died, or produced the wrong number of items."""


def _variables(baseline: str | None) -> dict[str, str]:
    """PYTHONPATH may name the build under test, which the baseline must not import."""
    variables = {**QUIET, **os.environ}
    if baseline:
        variables.pop("PYTHONPATH", None)
    return variables


def package_folder(baseline: str | None) -> str:
    """Where a worker finds tfrio."""
    command = [baseline or sys.executable, "-c", "import tfrio; print(*tfrio.__path__)"]
    return subprocess.check_output(command, env=_variables(baseline), text=True).strip()


class Worker:
    """Between requests the process and its children are stopped, so spinning pools cost nothing."""

    def __init__(self, env: str | None, baseline: str | None = None) -> None:
        self._pipe, theirs = Pipe()
        self._log = cache_folder("logs") / f"{env or 'tfrio'}.log"
        with open(self._log, "a") as log, theirs:
            self._process = subprocess.Popen(
                [baseline or interpreter(env), __file__, str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=_variables(baseline),
                preexec_fn=os.setpgrp,
            )

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def set_up(self, contender: Contender, extra: dict[str, Any]) -> None:
        kwargs = {**contender.kwargs, **extra}
        self._ask("set_up", contender.name, contender.setup, contender.args, kwargs)

    def sample(self, name: str, count: int | None, seconds: float = SAMPLE_SECONDS) -> Any:
        """An `Amount`, or the mean `Timed` of as many passes as fill `seconds`."""
        return self._ask("sample", name, count, seconds)

    def heap_growth(self, name: str, count: int | None) -> Amount:
        """Watch one pass. The kernel's own high-water mark would count mapped files too."""
        sizes = [self._anonymous_mib()]
        self._ask("sample", name, count, 0, watch=lambda: sizes.append(self._anonymous_mib()))
        return Amount(max(*sizes, self._anonymous_mib()) - sizes[0])

    def tear_down(self) -> None:
        if self.alive:
            self._ask("tear_down")

    def close(self) -> None:
        self._pipe.close()
        self._signal(signal.SIGCONT)
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(5)
        if self.alive:
            self._signal(signal.SIGKILL)
            self._process.wait()

    def _ask(self, *request: Any, watch: Callable[[], None] | None = None) -> Any:
        self._signal(signal.SIGCONT)
        try:
            self._pipe.send(request)
            while watch and not self._pipe.poll(0.0005):
                watch()
            failure, answer = self._pipe.recv()
        except (EOFError, ConnectionError):
            status = self._process.wait()
            raise ContenderError(f"the worker ended with {status}; see {self._log}") from None
        self._signal(signal.SIGSTOP)
        if failure:
            raise ContenderError(failure)
        return answer

    def _signal(self, number: int) -> None:
        if self.alive:
            os.killpg(self._process.pid, number)

    def _anonymous_mib(self) -> float:
        with open(f"/proc/{self._process.pid}/status") as status:
            sizes = (int(line.split()[1]) for line in status if line.startswith("RssAnon"))
            return next(sizes, 0) / 1024


class _Host:
    """The worker's side: one method a request."""

    def __init__(self) -> None:
        self._passes: dict[str, Callable[[], Any]] = {}
        self._cleanup = contextlib.ExitStack()

    def set_up(self, name: str, setup: Callable[..., Any], args: Any, kwargs: Any) -> None:
        if inspect.isgeneratorfunction(setup):
            manager = contextlib.contextmanager(setup)(*args, **kwargs)
            self._passes[name] = self._cleanup.enter_context(manager)
        else:
            self._passes[name] = setup(*args, **kwargs)

    def sample(self, name: str, count: int | None, seconds: float) -> Amount | Timed:
        times: list[float] = []
        deadline = time.perf_counter() + seconds
        while not times or time.perf_counter() < deadline:
            start = time.perf_counter()
            result = self._passes[name]()
            elapsed = time.perf_counter() - start
            if isinstance(result, Amount):
                return result
            if not isinstance(result, Timed):
                result = Timed(result, elapsed)
            if count is not None and result.count != count:
                raise ContenderError(f"{name} produced {result.count} items, not {count}")
            times.append(result.seconds)
        return Timed(result.count, sum(times) / len(times))

    def tear_down(self) -> None:
        self._passes.clear()
        self._cleanup.close()


def _serve(pipe: Connection) -> None:
    host = _Host()
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            pipe.poll(None)
            try:
                method, *arguments = pipe.recv()
                reply = None, getattr(host, method)(*arguments)
            except Exception:
                reply = traceback.format_exc(), None
            pipe.send(reply)  # fails, and so ends the loop, once the parent has hung up
    host.tear_down()


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])))
