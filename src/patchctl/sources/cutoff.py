"""Upload times, and the `exclude-newer` values that they are held against."""

import math
import re
import time
from datetime import datetime

from patchctl.errors import UsageError

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
# Months and years have no fixed length, so installers refuse them. In ISO 8601, P1M is a month.
_DURATION = r"(?!p[^t]*m)p?(t?\d+ ?(w(eek|k)?|d(ay)?|h(our|r)?|m(inute|in)?|s(econd|ec)?)s?,? ?)+"


def timestamp(text: str) -> float:
    """The Unix time of an ISO 8601 time. Anything else is infinitely late."""
    try:
        # Python 3.10 reads no Z, and only some lengths of a fraction.
        plain = re.sub(r"\.\d+", "", text).upper().replace("Z", "+00:00")
        return datetime.fromisoformat(plain).timestamp()
    except (ValueError, OverflowError, OSError):
        return math.inf


def cutoff_of(text: str, named_by: str) -> float:
    """The Unix time for a time, a duration before now, or the end of a local date."""
    if re.fullmatch(f"{_DURATION}(ago)?", text.lower()):
        parts = re.findall(r"(\d+) ?(\D)", text.lower())
        return time.time() - sum(int(count) * _SECONDS[unit] for count, unit in parts)
    moment = timestamp(re.sub(r"^(\d+-\d+-\d+)$", r"\1T23:59:59", text))
    if moment == math.inf:
        raise UsageError(
            f"{named_by}: exclude-newer must be a date, a time, or a duration such as 7 days",
            "Correct it, or name the index with --index-url.",
        )
    return moment
