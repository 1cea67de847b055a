"""Connections to a server: a deadline and a size limit on each reply, and the server's health."""

import re
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from ssl import SSLContext
from threading import Event, Lock, Thread
from typing import Any

import httpx2
import openai

from groundscore.errors import GroundscoreError
from groundscore.models.endpoint import Endpoint
from groundscore.patterns import regex

SILENT_SECONDS = 30.0
SILENT_PHOTOS = 3
QUOTA_SECONDS = 180.0
QUOTA_PAUSES = (0.1, 5.0)
_LONGEST_WAIT_OF_CLIENT = 120  # asked to wait longer, OpenAI's client gives up at once

# OpenAI's code and Gemini's daily quotas. Alibaba gives that code to its tokens per minute.
_SPENT_QUOTA = regex(r"\A(?!.*#token-limit).*(insufficient_quota|PerDay)", re.DOTALL)

MAX_REPLY_MB = 16


class Health:
    """Shared by all connections to one server.

    The server `is_silent` from when a request times out with no reply to any other meanwhile, until
    the next reply. `faults` counts the signs that it may have restarted.
    """

    def __init__(self, endpoint: Endpoint) -> None:
        self.timeout = endpoint.timeout
        self.replies = self.faults = 0
        self.is_silent = False
        self._endpoint = endpoint
        self._slowest = 0.0
        self._unanswered_photos: set[int] = set()
        self._limited_since: float | None = None
        self._turn = Lock()

    def hear(self, response: httpx2.Response) -> None:
        """Note a reply of any status."""
        self.replies += 1
        self.faults += response.is_server_error
        self.is_silent = False
        self._unanswered_photos.clear()
        self._slowest = max(self._slowest, response.elapsed.total_seconds())
        if response.is_success:
            self._limited_since = None

    @property
    def patience(self) -> float:
        """How long the server has to show life."""
        if not self.is_silent:
            return self.timeout
        return min(self.timeout, max(SILENT_SECONDS, 2 * self._slowest))

    def give_up(self, photo: int, *, asked_in_silence: bool) -> None:
        """Note a query that timed out for good.

        Queries that hang a sound server gather until they fill every connection, so those that
        began a silence are no proof against a server that has replied before.
        """
        if self.is_silent and (asked_in_silence or not self.replies):
            self._unanswered_photos.add(photo)

    @property
    def is_hung(self) -> bool:
        """Whether it is of no use to ask more."""
        return len(self._unanswered_photos) >= SILENT_PHOTOS

    def wait_for_quota(self, refusal: httpx2.Response) -> bool:
        """Wait after an HTTP 429, unless that is left to the usual retries. May stop the run."""
        seconds = refusal.headers.get("retry-after", "")
        is_too_long = seconds.isdecimal() and float(seconds) > _LONGEST_WAIT_OF_CLIENT
        if is_too_long or _SPENT_QUOTA.match(refusal.text):
            raise self.quota_error(refusal)
        says_when = "retry-after" in refusal.headers or "retry-after-ms" in refusal.headers
        if says_when or not self._endpoint.retries:
            return False
        since = self._limited_since = self._limited_since or time.monotonic()
        if time.monotonic() - since > QUOTA_SECONDS:
            raise self.quota_error(refusal)
        # One at a time, since refused requests may count against the quota too.
        with self._turn:
            if self._limited_since == since:
                shortest, longest = QUOTA_PAUSES
                time.sleep(min(shortest + (time.monotonic() - since) / 4, longest))
        return True

    def quota_error(self, refusal: httpx2.Response) -> GroundscoreError:
        """The error for a quota that waiting does not renew."""
        said = self._endpoint.quote(refusal.text)
        return GroundscoreError(
            f"The quota at {self._endpoint} is used up (HTTP {refusal.status_code}: {said}). "
            "When it is renewed, the same command goes on from here."
        )


class ReplyTooLarge(openai.OpenAIError):
    """OpenAI's client retries httpx's errors, and lets its own kind through."""


class Connection(openai.DefaultHttpxClient):
    """Carries one request at a time for OpenAI's client, which retries. Follows no redirect."""

    def __init__(self, tls: SSLContext, health: Health) -> None:
        super().__init__(follow_redirects=False, verify=tls)
        self._health = health
        self._socket: socket.socket | None = None

    def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        if request.method != "POST":  # a server's front may list models while its engine is stuck
            timeout = request.extensions["timeout"]["read"]
            return self._exchange(request, options, timeout, timeout)
        while True:
            response = self._ask(request, options)
            if response.status_code != 429 or not self._health.wait_for_quota(response):
                return response

    def _ask(self, request: httpx2.Request, options: dict[str, Any]) -> httpx2.Response:
        health = self._health
        replies, was_silent = health.replies, health.is_silent
        try:
            response = self._exchange(request, options, health.patience, health.timeout)
        except httpx2.TransportError as error:
            health.faults += 1
            if isinstance(error, httpx2.ReadTimeout) and health.replies == replies:
                health.is_silent = True
                if was_silent:
                    raise openai.APITimeoutError(request) from error
            raise
        health.hear(response)
        return response

    def _exchange(
        self, request: httpx2.Request, options: dict[str, Any], patience: float, timeout: float
    ) -> httpx2.Response:
        request.extensions["trace"] = self._note_socket
        started = time.monotonic()
        body = bytearray()
        with self._deadline(patience, timeout):
            streamed: dict[str, Any] = options | {"stream": True}
            response = super().send(request, **streamed)
            try:
                for chunk in response.iter_bytes():  # decompressed, at most 1 MB at a time
                    body += chunk
                    if len(body) > MAX_REPLY_MB * 2**20:
                        raise ReplyTooLarge(f"the reply is larger than {MAX_REPLY_MB} MB")
            finally:
                response.close()
        response.headers.pop("content-encoding", None)
        whole = httpx2.Response(
            response.status_code, headers=response.headers, content=bytes(body), request=request
        )
        whole.elapsed = timedelta(seconds=time.monotonic() - started)
        return whole

    def _note_socket(self, event: str, details: dict[str, Any]) -> None:
        if event.endswith((".connect_tcp.complete", ".start_tls.complete")):
            self._socket = details["return_value"].get_extra_info("socket")

    @contextmanager
    def _deadline(self, patience: float, timeout: float) -> Iterator[None]:
        """Cut the connection after `timeout`, or after `patience` if the server is still silent.

        httpx's own timeouts start again with every byte.
        """
        ended, expired = Event(), Event()

        def watch() -> None:
            if ended.wait(patience) or (
                not self._health.is_silent and ended.wait(timeout - patience)
            ):
                return
            expired.set()
            while not ended.is_set():  # again, since the socket may still have been connecting
                with suppress(OSError):
                    if self._socket is not None:
                        self._socket.shutdown(socket.SHUT_RDWR)
                ended.wait(0.1)

        Thread(target=watch, daemon=True).start()
        try:
            yield
        except httpx2.RequestError as error:
            is_late = expired.is_set() or isinstance(error, httpx2.WriteTimeout)
            if not is_late or isinstance(error, httpx2.ConnectTimeout):
                raise
            expired.set()
        finally:
            ended.set()
        if expired.is_set():  # a reply of no stated length seems whole when it is cut
            raise httpx2.ReadTimeout("timed out")
