"""pip's configuration, read as pip reads it."""

from __future__ import annotations

import configparser
import os
import re
from collections import defaultdict
from contextlib import suppress
from urllib.parse import urlsplit

from patchctl.errors import UsageError
from patchctl.sources.locations import Location, is_among, location, public_index
from patchctl.sources.settings.choice import Choice
from patchctl.sources.settings.project import is_true, read_text
from patchctl.sources.settings.requirements import Requirements
from patchctl.system.user_folders import PIP_CONFIG, pip_folders

# The sections that `pip install` reads. A later one overrides an earlier one.
_SECTIONS = ("global", "install")
_VARIABLES = ":env:"
_ALIASES = {"default-timeout": "timeout", "pypi-url": "index-url"}
_UNMODELLED = ("uploaded-prior-to", "requirement")
_LOOPBACK = ["localhost", "127.0.0.1", "::1"]


class PipConfig:
    def __init__(self, prefix: str) -> None:
        """`prefix` is the root of the target's environment, which may have its own pip.conf."""
        sections: dict[str, dict[str, tuple[str, str]]] = defaultdict(dict)
        for path in _files(prefix):
            for section, values in _parsed(path).items():
                for key, value in values.items():
                    sections[section][_key(key)] = value, path
        for name, value in os.environ.items():
            if name.startswith("PIP_"):
                sections[_VARIABLES][_key(name.removeprefix("PIP_"))] = value, name
        # An empty value cancels that of an earlier file, but not that of an earlier section.
        self._settings = {
            key: setting
            for section in (*_SECTIONS, _VARIABLES)
            for key, setting in sections[section].items()
            if setting[0]
        }

    def get(self, key: str) -> str:
        return self._settings.get(key, ("", ""))[0]

    def number(self, key: str, default: float) -> float:
        value, named_by = self._settings.get(key, (str(default), ""))
        if not re.fullmatch(r"[0-9]{1,6}(\.[0-9]*)?", value):
            raise UsageError(f"{named_by}: {key} must be a number")
        return float(value)

    @property
    def names_an_index(self) -> bool:
        return any(map(self.get, ("index-url", "extra-index-url", "find-links", "no-index")))

    def choose(self, requirements: Requirements, package: str) -> Choice:
        """pip searches all of its indexes and links together."""
        options, unmodelled = requirements.options(package, self.get("constraint"))
        links = self._named("find-links", is_flat=True)
        indexes = self._named("index-url") or [public_index()]
        indexes += self._named("extra-index-url")
        has_no_index = is_true(self.get("no-index"))
        trusted = []
        for line in options:
            # An `--index-url` drops every index before it, the extra ones too.
            indexes = line.locations("index-url") or indexes
            indexes += line.locations("extra-index-url")
            links += line.locations("find-links")
            has_no_index |= line.is_on("no-index")
            trusted += line.texts("trusted-host")
        if has_no_index:
            indexes = []
        places = [each.trusting(trusted) for each in (*links, *indexes)]
        for key in filter(self.get, _UNMODELLED):
            unmodelled.append(f"{key} in {self._settings[key][1]}")
        return Choice([places], places, unmodelled)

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


def _key(written: str) -> str:
    key = written.lower().replace("_", "-").removeprefix("--")
    return _ALIASES.get(key, key)


def _files(prefix: str) -> list[str]:
    named = os.environ.get("PIP_CONFIG_FILE", "")
    if named == os.devnull:
        return []
    machine, user = pip_folders()
    if os.path.exists(named):
        user = []
    return [*(f"{folder}/{PIP_CONFIG}" for folder in (*machine, *user, prefix)), named]


def _parsed(path: str) -> configparser.RawConfigParser:
    parser = configparser.RawConfigParser()
    try:
        with suppress(PermissionError):
            parser.read_string(read_text(path))
    except configparser.Error as error:
        # The error's own text quotes the line, which may hold a password.
        raise UsageError(f"{path} is not valid for pip: {type(error).__name__}") from None
    return parser
