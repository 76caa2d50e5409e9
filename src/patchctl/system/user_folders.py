"""Where patchctl and other tools keep a user's files."""

from __future__ import annotations

import os
import sys

from patchctl.system import ospath

PIP_CONFIG = "pip.ini" if sys.platform == "win32" else "pip.conf"


def _named(variable: str, default: str) -> str:
    return ospath.slashed(os.environ.get(variable, "")) or ospath.expanduser(default)


def _local_data() -> str:
    return _named("LOCALAPPDATA", "~/AppData/Local")


def user_folder(variable: str, default: str) -> str:
    """patchctl's folder in the XDG directory that `variable` names, else in a default place."""
    if sys.platform == "win32" and not os.environ.get(variable):
        return f"{_local_data()}/patchctl/{os.path.basename(default).lstrip('.')}"
    return ospath.join(_named(variable, default), "patchctl")


def state_folder() -> str:
    return user_folder("XDG_STATE_HOME", "~/.local/state")


def config_home() -> str:
    if sys.platform == "win32":
        return _named("APPDATA", "~/AppData/Roaming")
    return _named("XDG_CONFIG_HOME", "~/.config")


def config_folders() -> list[str]:
    """The folders for settings that apply to every user."""
    if sys.platform == "win32":
        return [_named("PROGRAMDATA", "C:/ProgramData")]
    return (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(os.pathsep)


def tool_home(tool: str) -> str:
    if sys.platform == "darwin":
        return ospath.expanduser(f"~/Library/Application Support/{tool}")
    if sys.platform == "win32" and tool == "pdm":
        return f"{_local_data()}/pdm/pdm"
    return ospath.join(config_home(), tool)


def uv_folders() -> list[str]:
    """The folders that may hold a uv.toml, highest priority first."""
    etc = [] if sys.platform == "win32" else ["/etc"]
    return [f"{folder}/uv" for folder in (config_home(), *config_folders(), *etc)]


def pip_folders() -> tuple[list[str], list[str]]:
    """The machine-wide and the per-user folders for pip's settings. Later ones win."""
    machine = [f"{folder}/pip" for folder in config_folders()]
    if sys.platform == "win32":
        return machine, [ospath.expanduser("~/pip"), tool_home("pip")]
    machine.append("/etc")
    if sys.platform == "darwin":
        machine.append("/Library/Application Support/pip")
    return machine, [ospath.expanduser("~/.pip"), f"{config_home()}/pip", tool_home("pip")]


def is_open_to_all(folder: str) -> bool:
    """Whether it is a folder that all users share: one with the sticky bit, such as /tmp."""
    if sys.platform == "win32":
        return folder == ospath.root_of(folder)
    return bool(os.stat(folder).st_mode & 0o1000)
