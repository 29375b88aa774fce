"""Waiting for remote requests, repeating those that fail, and reporting those that keep failing."""

from __future__ import annotations

import concurrent.futures
import contextlib
import email.utils
import errno
import re
import time
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from ..._errors import TFRecordError
from ..._threads import POLL_SECONDS, pause, raise_if_stopped
from ..._wording import plain
from ..sources import Refused
from ..urls import public, scrub

T = TypeVar("T")

LEAST_ATTEMPTS, ATTEMPTS = 3, 8
FIRST_PAUSE_SECONDS = 0.1  # It doubles each time.
LONGEST_PAUSE_SECONDS = 300  # That a server may ask for.
GIVE_UP_SECONDS = 30.0  # Beyond the least, no attempt starts this long after the last progress.
STALL_SECONDS = 60.0  # A request that brings nothing for this long has failed.

_LASTING_ERRNOS = {errno.EINVAL, errno.ENOSPC, errno.EROFS, errno.ENAMETOOLONG, errno.EFBIG}
_MISTAKES = (ValueError, TypeError, ImportError, NotImplementedError, KeyError, AttributeError)
_LASTING = (Refused, FileNotFoundError, PermissionError, IsADirectoryError, NotADirectoryError)
_LASTING_NAMES = re.compile("Certificate|ParamValidation|ProfileNotFound")
_DENIAL_NAMES = re.compile("Credential|Authentication|NonRetryable")


class Busy(OSError):
    """An answer that may change, but not for so many `seconds`."""

    seconds = 0.0


def refusal(status: int, reason: str | None, headers: Mapping[str, str]) -> OSError:
    """What an HTTP status of 400 or more means, from any store."""
    answer = f"the server answered {status} {reason or ''}".strip()
    if status in (401, 403, 404, 410):
        return OSError(errno.EACCES if status < 404 else errno.ENOENT, answer)
    if status in (501, 505) or (status < 500 and status not in (408, 429)):
        return Refused(errno.EIO, answer)
    busy = Busy(errno.EIO, answer)
    asked = headers.get("Retry-After", "")
    if spent := re.search(r"\br=0; ?t=(\d+)", headers.get("RateLimit", "")):  # The Hub's way.
        asked = spent[1]
    with contextlib.suppress(ValueError, OverflowError):
        date = email.utils.parsedate_tz(asked)
        busy.seconds = email.utils.mktime_tz(date) - time.time() if date else int(asked)
    if busy.seconds > LONGEST_PAUSE_SECONDS:
        return Refused(errno.EIO, f"{answer}, and asks us to wait {busy.seconds:.0f} s")
    return busy


class Retries:
    """Counts the failures of one request since it last made progress."""

    def __init__(self, url: str, options: Mapping[str, Any]) -> None:
        self._url, self._options = url, options
        self.reset()

    def reset(self) -> None:
        self._failures = 0
        self._since = time.monotonic()

    def wait(
        self, future: concurrent.futures.Future[T], progress: Callable[[], object], stalls: int = 1
    ) -> T:
        """The result of a request, which times out once `progress` stops changing.

        Later attempts get longer, in case the link is alive but too slow for progress to show.
        """
        patience = STALL_SECONDS * stalls * 2 ** min(self._failures, 2)
        seen, since = progress(), time.monotonic()
        try:
            while not concurrent.futures.wait([future], POLL_SECONDS).done:
                raise_if_stopped()
                if progress() != seen:
                    seen, since = progress(), time.monotonic()
                elif time.monotonic() - since > patience:
                    raise TimeoutError(errno.ETIMEDOUT, "the server has stopped answering")
            return future.result()
        finally:
            future.cancel()

    def pause_or_raise(self, error: Exception) -> None:
        """Call this outside the `except` block, so that `error` is not chained to ours.

        Other libraries' errors quote URLs and headers, credentials and all.
        """
        if isinstance(error, TFRecordError):
            raise error
        error = _translated(error)
        self._failures += 1
        is_late = time.monotonic() - self._since > GIVE_UP_SECONDS
        if _will_last(error) or self._failures >= (LEAST_ATTEMPTS if is_late else ATTEMPTS):
            raise self._reportable(error)
        asked = max(error.seconds, 0) if isinstance(error, Busy) else 0
        self._since += asked
        pause(asked + FIRST_PAUSE_SECONDS * 2 ** (self._failures - 1))

    def _reportable(self, error: Exception) -> Exception:
        name = public(self._url)
        text = getattr(error, "strerror", None) or str(error)
        text = plain(scrub(text, self._url, self._options))  # A server may have worded it.
        if isinstance(error, ModuleNotFoundError):
            return ModuleNotFoundError(text, name=error.name)
        for kind in (ImportError, TypeError, ValueError):
            if isinstance(error, kind) and not isinstance(error, OSError):
                return kind(f"cannot open {plain(name)}: {text}")
        if isinstance(error, FileNotFoundError):
            return FileNotFoundError(errno.ENOENT, "No such file or directory", name)
        if isinstance(error, PermissionError):
            return PermissionError(errno.EACCES, f"{text} (check storage_options)", name)
        if type(error) not in (OSError, Refused, Busy):
            text = f"{type(error).__name__}: {text}"
        if not _will_last(error):
            text += f" (gave up after {self._failures} attempts)"
        code = getattr(error, "errno", None)
        ours = OSError(code if code in errno.errorcode else errno.EIO, text, name)
        is_refusal = _will_last(error) and type(ours) is OSError
        return Refused(ours.errno, text, name) if is_refusal else ours


def _translated(error: Exception) -> Exception:
    """Clients have classes of their own, but most keep the server's reply."""
    if _DENIAL_NAMES.search(type(error).__name__) or vars(error).get("code") == 401:
        return PermissionError(errno.EACCES, str(error))
    reply: Any = getattr(error, "response", None)
    status = getattr(reply, "status_code", None) or 0
    if status >= 400 and status not in (409, 412):  # Those are writes that met others.
        return refusal(status, str(error).partition("\n")[0], reply.headers)
    reply = getattr(error.__cause__, "response", None)  # botocore's, of a code that s3fs lacks.
    if isinstance(reply, dict) and getattr(error, "errno", None) == errno.EIO:
        return refusal(reply.get("ResponseMetadata", {}).get("HTTPStatusCode", 500), str(error), {})
    return error


def _will_last(error: Exception) -> bool:
    return (
        isinstance(error, _LASTING + _MISTAKES)
        or getattr(error, "errno", None) in _LASTING_ERRNOS
        or bool(_LASTING_NAMES.search(type(error).__name__))
    )
