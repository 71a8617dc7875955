"""Which failures of a store are worth another try, and for how long."""

import errno
import logging
import math
import random
import re
import time
from dataclasses import dataclass
from numbers import Real

from headrace._errors import HeadraceError, UsageError, check_count
from headrace._storage.files import MissingError, RefusedError, StorageError
from headrace._storage.urls import redact
from headrace._workers.threads import pause

_QUIET_SECONDS = 10.0  # before an outage is logged, and between its lines
_LEAST_SILENCE, _MOST_SILENCE = 3.0, 30.0
LAST_TRY_SECONDS = 2.0  # a stall that uses up the deadline may have been of one connection alone
_PASSING_STATUSES = (408, 425, 429, 500, 502, 503, 504)
_LASTING_ERRNOS = (errno.EISDIR, errno.ENOTDIR, errno.EINVAL, errno.ENOSPC, errno.EROFS, errno.EEXIST, errno.ENOTSUP)
_MISTAKES = (ValueError, TypeError, LookupError, AttributeError, ImportError, RuntimeError, AssertionError)

# pyarrow gives the verdicts of S3, GCS and Azure only as text.
_VERDICT = re.compile(r"AWS Error (\w+)(?: \(HTTP status (\d+)\))?|google::cloud::Status\((\w+)")
_AZURE_STATUS = re.compile(r"Azure Error: \[\w*] ([345]\d\d) ")
_BAD_TOKEN = re.compile(r"ExceptionName: (ExpiredToken|InvalidToken|TokenRefreshRequired)")  # S3 sends these as 400
_STATUS_OF = {
    **dict.fromkeys(("NO_SUCH_KEY", "NO_SUCH_BUCKET", "RESOURCE_NOT_FOUND", "NOT_FOUND"), 404),
    **dict.fromkeys(("ACCESS_DENIED", "INVALID_ACCESS_KEY_ID", "SIGNATURE_DOES_NOT_MATCH"), 403),
    **dict.fromkeys(("PERMISSION_DENIED", "UNAUTHENTICATED", "INVALID_SIGNATURE"), 403),
    **dict.fromkeys(("NETWORK_CONNECTION", "REQUEST_TIMEOUT", "SLOW_DOWN", "THROTTLING", "UNKNOWN"), 503),
    **dict.fromkeys(("INTERNAL_FAILURE", "SERVICE_UNAVAILABLE", "NO_SUCH_UPLOAD", "UNAVAILABLE", "INTERNAL"), 503),
    **dict.fromkeys(("REQUEST_TIME_TOO_SKEWED", "REQUEST_EXPIRED"), 503),  # the client has now set its clock right
    **dict.fromkeys(("DEADLINE_EXCEEDED", "RESOURCE_EXHAUSTED", "ABORTED"), 503),
}
_TIMED_OUT = re.compile(r"timed out|time-?out", re.I)
_UNTRUSTED = re.compile(r"CERTIFICATE_VERIFY_FAILED|curlCode: 60\b")

_jitter = random.SystemRandom()  # leaves the user's seeded generator alone, and differs between forked ranks
_logged_at = -math.inf


@dataclass(frozen=True, kw_only=True)
class Retry:
    """How long to bear with a store that fails. A missing object, a refusal and corruption are never retried.

    The limits apply to each streak of failures, and start anew when bytes arrive, so a job can run for days.

    Args:
        deadline: Give up once a request has kept failing, or had no answer, for this many seconds. 0 never retries.
        attempts: Also give up after this many failures in a row.
        first_delay: Seconds before the first retry. Each next delay is twice as long, and up to half of each is
            taken off at random, so that ranks do not come back all at once.
        max_delay: The longest delay.
    """

    deadline: float = 300.0
    attempts: int | None = None
    first_delay: float = 0.1
    max_delay: float = 10.0

    def __post_init__(self) -> None:
        for name in ("deadline", "first_delay", "max_delay"):
            value = getattr(self, name)
            if isinstance(value, bool) or not isinstance(value, Real):
                raise TypeError(f"{name} must be a number of seconds, not {value!r}.")
            if not float(value) >= 0:
                raise UsageError(f"{name} must be at least 0 seconds, not {value}.")
        if self.attempts is not None:
            check_count("attempts", self.attempts, 1)


DEFAULT_RETRY: Retry = Retry()


def first_patience(retry: Retry) -> float:
    """How long a first try may go without an answer. A deadline of 0 forbids retries, and sets no time."""
    return max(retry.deadline or math.inf, _LEAST_SILENCE)


def silence_seconds(retry: Retry) -> float:
    """A request that gets no byte for this long has failed."""
    return min(first_patience(retry), _MOST_SILENCE)


class Streak:
    """The failures in a row of requests for one object."""

    def __init__(self, retry: Retry, name: str, secrets: tuple[str, ...] = ()) -> None:
        self._retry, self._name, self._secrets = retry, name, secrets
        self.end()

    def end(self) -> None:
        self._failures, self._since, self._delay = 0, 0.0, self._retry.first_delay

    @property
    def has_begun(self) -> bool:
        return self._failures > 0

    def patience(self) -> float:
        """How long the next try may go without an answer."""
        if self.has_begun:
            return max(self._since + self._retry.deadline - time.monotonic(), LAST_TRY_SECONDS)
        return first_patience(self._retry)

    def failed(self, error: Exception, waited: float = 0.0) -> None:
        """Waits until it is time to try again, or raises. The cause is not chained, since it may show a secret.

        If the error is a timeout, the seconds that the try `waited` for it count towards the deadline.
        """
        if isinstance(error, HeadraceError | MemoryError):
            raise error from None
        cause = redact(f"{type(error).__name__}: {error}", self._secrets).rstrip(". \n")
        status = status_of(error)
        if status in (404, 410):
            raise MissingError(f"{self._name}: the store has no such object ({cause}).") from None
        if status in (401, 403):
            message = f"{self._name}: the store refused access ({cause}). Check the credentials and their rights."
            raise RefusedError(message) from None
        if not _may_pass(error, status):
            raise StorageError(f"{self._name}: the request cannot succeed ({cause}).") from None

        retry, now = self._retry, time.monotonic()
        self._since = self._since if self._failures else now - waited * is_timeout(error)
        self._failures += 1
        lasted = now - self._since
        is_late = lasted >= retry.deadline and (self._failures > 1 or not retry.deadline)
        if is_late or self._failures == retry.attempts:
            raise StorageError(
                f"{self._name}: gave up after {self._failures} failures in {lasted:.1f} seconds ({cause}). "
                "To wait longer for the store, pass retry=hr.Retry(deadline=...)."
            ) from None
        if lasted > _QUIET_SECONDS:
            _log_outage(f"{self._name} has been failing for {lasted:.0f} seconds ({cause}). Still trying.")
        delay = min(self._delay, retry.max_delay)
        self._delay = 2 * delay
        pause(min(delay * _jitter.uniform(0.5, 1), retry.deadline - lasted))


def status_of(error: Exception) -> int | None:
    """The HTTP status that an error stands for, if any."""
    if isinstance(error, FileNotFoundError | PermissionError):
        return 404 if isinstance(error, FileNotFoundError) else 403
    if _BAD_TOKEN.search(str(error)):
        return 403
    if azure := _AZURE_STATUS.search(str(error)):
        return int(azure[1])
    if verdict := _VERDICT.search(str(error)):
        status = int(verdict[2] or 0)
        return status if status >= 300 else _STATUS_OF.get(verdict[1] or verdict[3], 400)
    holders = (error, getattr(error, "response", None))
    found = (getattr(holder, name, None) for holder in holders for name in ("status", "status_code", "code"))
    return next((each for each in found if isinstance(each, int) and 300 <= each < 600), None)


def is_timeout(error: Exception) -> bool:
    return _TIMED_OUT.search(f"{type(error).__name__} {error}") is not None


def is_untrusted(error: Exception) -> bool:
    return _UNTRUSTED.search(str(error)) is not None


def _may_pass(error: Exception, status: int | None) -> bool:
    if is_untrusted(error):
        return False
    if status is not None:
        return status in _PASSING_STATUSES or status > 505
    lasting = isinstance(error, (*_MISTAKES, IsADirectoryError, NotADirectoryError))
    return not lasting and getattr(error, "errno", None) not in _LASTING_ERRNOS


def _log_outage(message: str) -> None:
    global _logged_at
    if time.monotonic() - _logged_at > _QUIET_SECONDS:
        _logged_at = time.monotonic()
        logging.getLogger("headrace").warning(message)
