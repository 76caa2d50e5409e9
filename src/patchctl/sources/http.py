"""Fetches a URL into the cache. Proxies and certificates come from the usual variables."""

from __future__ import annotations

import base64
import http.client
import os
import ssl
import time
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Iterator
from typing import TYPE_CHECKING

from patchctl import limits
from patchctl.errors import MachineError, StateError
from patchctl.files.signature import CHUNK_BYTES
from patchctl.sources.cache import store
from patchctl.sources.download import Download, redacted
from patchctl.version import VERSION

if TYPE_CHECKING:
    from patchctl.model import Progress

TIMEOUT_SECONDS = 60
PAUSES_SECONDS = (0.25, 1, 3)
PASSING_STATUSES = {408, 425, 429, 500, 502, 503, 504}
# OpenSSL itself reads SSL_CERT_FILE and SSL_CERT_DIR.
CA_VARIABLES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT")


def fetch_url(download: Download, progress: Progress) -> None:
    for pause in (*PAUSES_SECONDS, None):
        try:
            store(_chunks(download, progress), download)
        except _Failure as failure:
            if pause is None or not failure.may_pass:
                raise MachineError(
                    f"cannot download {download.shown}: {failure}", "Nothing was changed."
                ) from None
            time.sleep(pause)
        else:
            return


class _Failure(Exception):
    """A fault of the network, as opposed to one of the disk that the cache is on."""

    def __init__(self, error: Exception) -> None:
        if isinstance(error, urllib.error.HTTPError):
            cause, self.may_pass = f"HTTP {error.code}", error.code in PASSING_STATUSES
            error.close()
        else:
            reason = (
                getattr(error, "reason", None) if type(error) is urllib.error.URLError else error
            )
            lasting = (ValueError, FileNotFoundError, PermissionError, http.client.InvalidURL)
            # The text of an invalid URL's error quotes parts of it, which may be a password.
            is_invalid = isinstance(reason, http.client.InvalidURL) or type(reason) is ValueError
            cause = "the URL is not valid" if is_invalid else redacted(str(reason))
            self.may_pass = not isinstance(reason, lasting)
        super().__init__(cause)


def _chunks(download: Download, progress: Progress) -> Iterator[bytes]:
    try:
        with urllib.request.urlopen(
            _request(download.origin), timeout=TIMEOUT_SECONDS, context=_tls()
        ) as response:
            total = int(response.headers.get("Content-Length") or 0)
            received = 0
            while max(total, received) <= download.limit and (chunk := response.read(CHUNK_BYTES)):
                received += len(chunk)
                progress(f"Downloading {download.shown}", received, total)
                yield chunk
            if max(total, received) > download.limit:
                limit = limits.describe(download.limit)
                raise StateError(f"{download.shown} is larger than the limit of {limit}")
            if received < total:
                raise ConnectionError(f"the connection closed after {received} of {total} bytes")
    except (OSError, http.client.HTTPException, ValueError) as error:
        raise _Failure(error) from None


def _request(url: str) -> urllib.request.Request:
    parts = urllib.parse.urlsplit(url)
    credentials, _, host = parts.netloc.rpartition("@")
    path = urllib.parse.quote(parts.path, safe="/%:@!$&'()*+,;=")
    request = urllib.request.Request(
        parts._replace(netloc=host, path=path).geturl(),
        headers={"User-Agent": f"patchctl/{VERSION}"},
    )
    if credentials:
        pair = urllib.parse.unquote_to_bytes(credentials + ":" * (":" not in credentials))
        # Not sent on after a redirect, which may lead to another host.
        request.add_unredirected_header("Authorization", f"Basic {base64.b64encode(pair).decode()}")
    return request


def _tls() -> ssl.SSLContext:
    context = ssl.create_default_context()
    for bundle in set(filter(None, map(os.environ.get, CA_VARIABLES))):
        is_folder = os.path.isdir(bundle)
        context.load_verify_locations(None if is_folder else bundle, bundle if is_folder else None)
    return context
