"""Waiting for remote requests, repeating those that fail, and reporting those that keep failing."""

from __future__ import annotations

import concurrent.futures
import errno
import time
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from ..._errors import TFRecordError
from ..._threads import POLL_SECONDS, pause, raise_if_stopped
from ..._wording import plain
from ..urls import public, scrub
from .stores import Refused, Store

T = TypeVar("T")

ATTEMPTS = 8
FIRST_PAUSE_SECONDS = 0.1  # It doubles each time.
GIVE_UP_SECONDS = 30.0  # No attempt starts this long after the last progress.
STALL_SECONDS = 60.0  # A read that brings nothing for this long has failed.

_LASTING_ERRNOS = {errno.EINVAL, errno.ENOSPC, errno.EROFS, errno.ENAMETOOLONG, errno.EFBIG}
_MISTAKES = (ValueError, TypeError, ImportError, NotImplementedError, KeyError, AttributeError)
_LASTING = (Refused, FileNotFoundError, PermissionError, IsADirectoryError, NotADirectoryError)
_LASTING_NAMES = ("Credential", "Certificate", "ParamValidation", "ProfileNotFound")


def wait(future: concurrent.futures.Future[T], progress: Callable[[], object] | None) -> T:
    """The result of a request. With `progress`, it times out once that stops changing."""
    seen, since = progress and progress(), time.monotonic()
    try:
        while not concurrent.futures.wait([future], POLL_SECONDS).done:
            raise_if_stopped()
            if progress is None or progress() != seen:
                seen, since = progress and progress(), time.monotonic()
            elif time.monotonic() - since > STALL_SECONDS:
                raise TimeoutError(errno.ETIMEDOUT, "the server has stopped answering")
        return future.result()
    finally:
        future.cancel()


class Retries:
    """Counts the failures of one request since it last made progress."""

    def __init__(self, store: Store, url: str) -> None:
        self._store = store
        self._url = url
        self.reset()

    def reset(self) -> None:
        self._failures = 0
        self._since = time.monotonic()

    def pause_or_raise(self, error: Exception) -> None:
        """Call this outside the `except` block, so that `error` is not chained to ours.

        Other libraries' errors quote URLs and headers, credentials and all.
        """
        if isinstance(error, TFRecordError):
            raise error
        self._failures += 1
        waited = time.monotonic() - self._since
        if _will_last(error) or self._failures >= ATTEMPTS or waited > GIVE_UP_SECONDS:
            raise self._reportable(error)
        pause(FIRST_PAUSE_SECONDS * 2 ** (self._failures - 1))

    def _reportable(self, error: Exception) -> Exception:
        name = public(self._url)
        text = getattr(error, "strerror", None) or str(error)
        text = plain(scrub(text, self._url, self._store.options))  # A server may have worded it.
        if isinstance(error, ModuleNotFoundError):
            return ModuleNotFoundError(text, name=error.name)
        for kind in (ImportError, TypeError, ValueError):
            if isinstance(error, kind) and not isinstance(error, OSError):
                return kind(f"cannot open {plain(name)}: {text}")
        if isinstance(error, FileNotFoundError):
            return FileNotFoundError(errno.ENOENT, "No such file or directory", name)
        if isinstance(error, PermissionError) or "Credential" in type(error).__name__:
            return PermissionError(errno.EACCES, f"{text} (check storage_options)", name)
        if type(error) not in (OSError, Refused):
            text = f"{type(error).__name__}: {text}"
        if not _will_last(error):
            text += f" (gave up after {self._failures} attempts)"
        code = getattr(error, "errno", None)
        return OSError(code if code in errno.errorcode else errno.EIO, text, name)


def _will_last(error: Exception) -> bool:
    return (
        isinstance(error, _LASTING + _MISTAKES)
        or getattr(error, "errno", None) in _LASTING_ERRNOS
        or any(part in type(error).__name__ for part in _LASTING_NAMES)
    )


def call(
    store: Store, url: str, request: Callable[[], Coroutine[Any, Any, T]], *, quick: bool = False
) -> T:
    """Make a request about `url` until it succeeds. A `quick` one can time out."""
    retries = Retries(store, url)
    while True:
        try:
            return wait(store.submit(request), int if quick else None)
        except Exception as error:
            failure = error
        retries.pause_or_raise(failure)
