"""pip's configuration, read as pip reads it."""

from __future__ import annotations

import configparser
import os
import re
from urllib.parse import urlsplit

from patchctl.errors import UsageError
from patchctl.sources.locations import Location, is_among, location, public_index
from patchctl.sources.settings.project import read_text
from patchctl.system.user_folders import PIP_CONFIG, pip_folders

# A later section overrides an earlier one.
_SECTIONS = ("global", "index", "download", "install")
_ALIASES = {"default-timeout": "timeout", "pypi-url": "index-url"}
_LOOPBACK = ["localhost", "127.0.0.1", "::1"]


class PipConfig:
    def __init__(self, prefix: str) -> None:
        """`prefix` is the root of the target's environment, which may have its own pip.conf."""
        self._settings: dict[str, tuple[str, str]] = {}
        files = [(path, _parsed(path)) for path in _files(prefix) if os.access(path, os.R_OK)]
        for section in _SECTIONS:
            for path, parser in files:
                for key, value in parser.items(section) if parser.has_section(section) else ():
                    self._set(key, value, path)
        for name, value in os.environ.items():
            if name.startswith("PIP_"):
                self._set(name.removeprefix("PIP_"), value, name)

    def _set(self, key: str, value: str, named_by: str) -> None:
        key = key.lower().replace("_", "-").removeprefix("--")
        if value:
            self._settings[_ALIASES.get(key, key)] = value, named_by

    def get(self, key: str) -> str:
        return self._settings.get(key, ("", ""))[0]

    def number(self, key: str, default: float) -> float:
        value, named_by = self._settings.get(key, (str(default), ""))
        if not re.fullmatch(r"[0-9]{1,6}(\.[0-9]*)?", value):
            raise UsageError(f"{named_by}: {key} must be a number")
        return float(value)

    @property
    def names_an_index(self) -> bool:
        return any(map(self.get, ("index-url", "extra-index-url", "no-index")))

    def locations(self) -> list[Location]:
        links = self._named("find-links", is_flat=True)
        if self.get("no-index").lower() in ("1", "y", "yes", "t", "true", "on"):
            return links
        main = self._named("index-url") or [public_index()]
        return [*links, *main, *self._named("extra-index-url")]

    def _named(self, key: str, *, is_flat: bool = False) -> list[Location]:
        value, named_by = self._settings.get(key, ("", ""))
        return [location(each, named_by, is_flat=is_flat) for each in value.split()]

    def require_secure(self, place: Location) -> None:
        """Raises `UsageError` if pip's settings name a plain http index on an untrusted host.

        pip only warns and skips such an index, and may then take the package from another index.
        """
        trusted = [*_LOOPBACK, *self.get("trusted-host").split()]
        is_ours = any(place.named_by == named_by for _, named_by in self._settings.values())
        is_plain = place.url.startswith("http:") and place.verify
        if is_ours and is_plain and not is_among(place.url, trusted):
            raise UsageError(
                f"{place.shown} does not use https, and is not a trusted host",
                f"To use it all the same, set PIP_TRUSTED_HOST={urlsplit(place.url).hostname}",
            )


def _files(prefix: str) -> list[str]:
    named = os.environ.get("PIP_CONFIG_FILE", "")
    if named == os.devnull:
        return []
    machine, user = pip_folders()
    folders = [*machine, *([] if os.path.exists(named) else user), prefix]
    return [*(f"{folder}/{PIP_CONFIG}" for folder in folders), named]


def _parsed(path: str) -> configparser.RawConfigParser:
    parser = configparser.RawConfigParser()
    try:
        parser.read_string(read_text(path))
    except configparser.Error as error:
        # The error's own text quotes the line, which may hold a password.
        raise UsageError(f"{path} is not valid for pip: {type(error).__name__}") from None
    return parser
