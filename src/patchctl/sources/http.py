"""Gets URLs over kept-alive connections, with the user's logins, certificates and proxy."""

from __future__ import annotations

import email.utils
import ipaddress
import os
import re
import ssl
import threading
import time
import urllib.request
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import urljoin, urlsplit

import urllib3
from urllib3 import exceptions

from patchctl import limits
from patchctl.errors import MachineError, StateError
from patchctl.files.fingerprint import CHUNK_BYTES, read_chunks
from patchctl.model import Progress
from patchctl.sources import logins
from patchctl.sources.download import redacted
from patchctl.sources.locations import Location, host_of, is_among
from patchctl.sources.messages import CONNECTIONS, HttpRequest, HttpResponse, Refused
from patchctl.system import ospath
from patchctl.system.urls import path_of
from patchctl.version import VERSION

if TYPE_CHECKING:
    from patchctl.sources.settings.pip import PipConfig

TIMEOUT_SECONDS = 60
PAUSES_SECONDS = (0.25, 1, 3)
LONGEST_PAUSE_SECONDS = 120
MOST_REDIRECTS = 20
REFUSAL_BYTES = 4096
PASSING_STATUSES = {408, 425, 429, 500, 502, 503, 504}
# OpenSSL itself reads SSL_CERT_FILE and SSL_CERT_DIR.
CA_VARIABLES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")

_IS_URLLIB3_1 = urllib3.__version__.startswith("1.")  # type: ignore[attr-defined]

Result = TypeVar("Result")


class _Broken(MachineError):
    """A fault of the network, as opposed to one of the disk that the cache is on."""

    def __init__(self, shown: str, cause: str, *, may_pass: bool) -> None:
        super().__init__(f"cannot download {shown}: {cause}", "Nothing was changed.")
        self.may_pass = may_pass


class Client:
    def __init__(self, pip: PipConfig, python: str) -> None:
        self._pip = pip
        self._timeout = pip.number("timeout", TIMEOUT_SECONDS) or TIMEOUT_SECONDS
        self._lock = threading.Lock()
        self._pools: dict[object, urllib3.PoolManager] = {}
        self._from_keyring = cache(partial(logins.from_keyring, python=python))
        self._accepted: dict[str, str] = {}

    def get(
        self, request: HttpRequest, read: Callable[[HttpResponse], Result], progress: Progress
    ) -> Result:
        """Sends the request and returns `read(response)`. A temporary failure retries both."""
        pauses = list(PAUSES_SECONDS)
        while True:
            try:
                with self._open(request, progress) as response:
                    return read(response)
            except Refused as refusal:
                is_lasting = refusal.status not in PASSING_STATUSES
                if is_lasting or not pauses or refusal.pause > LONGEST_PAUSE_SECONDS:
                    raise
                pause = max(pauses.pop(0), refusal.pause)
            except _Broken as fault:
                if not (fault.may_pass and pauses):
                    raise
                pause = pauses.pop(0)
            end = time.monotonic() + pause
            # Sleep in short steps, because only a call to `progress` can cancel a download.
            while (left := end - time.monotonic()) > 0:
                progress(f"Waiting to try {request.shown} again", 0, 0)
                time.sleep(min(left, 0.25))

    @contextmanager
    def _open(self, request: HttpRequest, progress: Progress) -> Iterator[HttpResponse]:
        if request.url.lower().startswith("file:"):
            chunks = read_chunks(path_of(request.url))
            yield HttpResponse(request.url, "", _counted(request, chunks, 0, progress))
            return
        with _network_faults(request.shown):
            url, answer = self._follow(request)
        try:
            content_type = answer.headers.get("Content-Type", "")
            if answer.status != (206 if request.byte_range else 200):
                pause = _seconds(answer.headers.get("Retry-After", ""))
                text = b""
                if content_type.startswith("application/json"):
                    with _network_faults(request.shown):
                        text = answer.read(REFUSAL_BYTES, decode_content=True)
                raise Refused(
                    request.shown, answer.status, content_type, pause, text.decode(errors="replace")
                )
            chunks = answer.stream(CHUNK_BYTES, decode_content=bool(request.accept))
            total = 0 if request.accept else answer.length_remaining or 0
            counted = _counted(request, chunks, total, progress)
            has_ranges = answer.headers.get("Accept-Ranges") == "bytes"
            yield HttpResponse(url, content_type, counted, total, has_ranges)
        finally:
            _release(answer)

    def _follow(self, request: HttpRequest) -> tuple[str, Any]:
        url = request.url
        for _ in range(MOST_REDIRECTS):
            answer = self._send(request, url)
            target = answer.get_redirect_location()
            if not target:
                return url, answer
            _release(answer)
            url = urljoin(url, target)
        raise _Broken(request.shown, "it redirects too many times", may_pass=False)

    def _send(self, request: HttpRequest, url: str) -> Any:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https"):
            raise _Broken(request.shown, f"it leads to a {parts.scheme}: URL", may_pass=False)
        place = request.place or Location(request.url, "")
        login = self._accepted.get(place.url, "")
        if not logins.may_share_login(place.url, url):
            place = place._replace(url=url, verify=True, client_cert="", keyring_service="")
            login = ""
        elif request.token_variable:
            login = logins.from_variable(place.url, request.token_variable)
        elif parts.password:
            login = logins.from_url(url)
        if place.authenticate == "always":
            login = login or logins.from_netrc(place.url)

        def send(login: str) -> Any:
            headers = {"User-Agent": f"patchctl/{VERSION}", "Accept": "*/*"}
            if request.accept:
                headers |= {"Accept": request.accept, "Accept-Encoding": "gzip"}
            if request.byte_range:
                headers["Range"] = f"bytes={request.byte_range}"
            if login:
                headers["Authorization"] = login
            return self._pool(url, place).urlopen(
                "GET",
                parts._replace(netloc=host_of(url), fragment="").geturl(),
                headers=headers,
                redirect=False,
                retries=False,
                preload_content=False,
                decode_content=False,
                timeout=self._timeout,
            )

        login = login or logins.from_url(place.url)
        answer = send(login)
        if (stored := self._stored_login(place, answer.status)) not in ("", login):
            _release(answer)
            self._accepted[place.url] = stored
            return send(stored)
        return answer

    def _stored_login(self, place: Location, status: int) -> str:
        """The login to try after this status, or ""."""
        if status not in (401, 403, 404) or place.authenticate == "never":
            return ""
        login = logins.from_netrc(place.url)
        if status == 401 and place.uses_keyring and self._pip.get("keyring-provider") != "disabled":
            with self._lock:
                return self._from_keyring(place) or login
        return login

    def _pool(self, url: str, place: Location) -> urllib3.PoolManager:
        proxy = self._proxy(url)
        verify = place.verify and not is_among(url, self._pip.get("trusted-host").split())
        is_secure = url.startswith("https:")
        key = proxy, is_secure, verify, place.cert, place.client_cert
        with self._lock:
            if key not in self._pools:
                options: dict[str, Any] = {"maxsize": CONNECTIONS}
                if is_secure:
                    options["ssl_context"] = context = self._tls(place, verify)
                    # urllib3 1.x passes no hostname to OpenSSL for an IP address, so OpenSSL's
                    # check has to be off. urllib3 then checks the hostname itself.
                    context.check_hostname &= not _IS_URLLIB3_1
                    options["cert_reqs"] = "CERT_REQUIRED" if verify else "CERT_NONE"
                if proxy.startswith("https:"):
                    options["proxy_ssl_context"] = self._tls(place, verify=True)
                self._pools[key] = _manager(proxy, options)
            return self._pools[key]

    def _proxy(self, url: str) -> str:
        proxy = self._pip.get("proxy")
        if not proxy and not _bypasses_proxy(url):
            proxies = urllib.request.getproxies()
            proxy = proxies.get(urlsplit(url).scheme) or proxies.get("all", "")
        # A proxy with no scheme speaks http.
        return re.sub(r"^(?!.*://)(?=.)", "http://", proxy)

    def _tls(self, place: Location, verify: bool) -> ssl.SSLContext:
        # From Python 3.13, `create_default_context` rejects some private certificate authorities
        # that pip and curl accept.
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        context.load_default_certs()
        if not verify:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
            # The user named this host as trusted.
            warnings.simplefilter("ignore", exceptions.InsecureRequestWarning)
        named = {place.cert, self._pip.get("cert"), *map(os.environ.get, CA_VARIABLES)}
        for path in filter(None, named - {ssl.get_default_verify_paths().cafile}):
            with _certificate(path) as full:
                is_folder = os.path.isdir(full)
                context.load_verify_locations(*((None, full) if is_folder else (full, None)))
        own = place.client_cert or self._pip.get("client-cert") or os.environ.get("SSL_CLIENT_CERT")
        if own:
            with _certificate(own) as full:
                context.load_cert_chain(full, password="")
        return context


def _bypasses_proxy(url: str) -> bool:
    # Installers also take ranges such as 10.0.0.0/8 in `no_proxy`, which urllib does not.
    for entry in urllib.request.getproxies().get("no", "").split(","):
        with suppress(ValueError):
            network = ipaddress.ip_network(entry.strip(), strict=False)
            if ipaddress.ip_address(str(urlsplit(url).hostname)) in network:
                return True
    return bool(urllib.request.proxy_bypass(host_of(url)))


def _manager(proxy: str, options: dict[str, Any]) -> urllib3.PoolManager:
    if not proxy:
        return urllib3.PoolManager(**options)
    parts = urlsplit(proxy)
    if parts.scheme not in ("http", "https"):
        raise MachineError(f"a {parts.scheme} proxy cannot be used; name an http or https one")
    if login := logins.from_url(proxy):
        options["proxy_headers"] = {"Proxy-Authorization": login}
    return urllib3.ProxyManager(f"{parts.scheme}://{host_of(proxy)}", **options)


@contextmanager
def _certificate(path: str) -> Iterator[str]:
    try:
        yield ospath.expanduser(path)
    except OSError as error:
        raise MachineError(f"cannot load the certificates in {path}: {error.strerror}") from None


def _release(answer: Any) -> None:
    """Releases the response's connection. It can be reused only if the whole body was read."""
    if answer.length_remaining == 0:
        answer.drain_conn()
    answer.close()
    answer.release_conn()


def _seconds(retry_after: str) -> float:
    if retry_after.strip().isdecimal():
        return float(retry_after)
    date = email.utils.parsedate_tz(retry_after)
    return max(0, email.utils.mktime_tz(date) - time.time()) if date else 0


def _counted(
    request: HttpRequest, chunks: Iterator[bytes], total: int, progress: Progress
) -> Iterator[bytes]:
    received = 0
    with _network_faults(request.shown):
        try:
            while max(total, received) <= request.limit and (chunk := next(chunks, b"")):
                received += len(chunk)
                progress(f"Downloading {request.shown}", received, total)
                yield chunk
        except exceptions.ProtocolError:
            raise ConnectionError(f"the connection closed after {received} bytes") from None
        if max(total, received) > request.limit:
            raise StateError(f"{request.shown} {limits.exceeded(request.limit)}")
        if received < total:
            raise ConnectionError(f"the connection closed after {received} bytes")


@contextmanager
def _network_faults(shown: str) -> Iterator[None]:
    try:
        yield
    except (OSError, exceptions.HTTPError) as error:
        if isinstance(error, ValueError) and not isinstance(error, OSError):
            raise _invalid(shown) from None
        lasting = (FileNotFoundError, PermissionError, IsADirectoryError)
        may_pass = not isinstance(error, lasting) and "CERTIFICATE" not in str(error)
        raise _Broken(shown, redacted(str(error)), may_pass=may_pass) from None
    except ValueError:
        raise _invalid(shown) from None


def _invalid(shown: str) -> _Broken:
    # The error's own text quotes parts of the URL, which may be a password.
    return _Broken(shown, "the URL, or that of the proxy, is not valid", may_pass=False)
