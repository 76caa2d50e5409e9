"""The environment that one hook watches over, and where in it the guard may write."""

from __future__ import annotations

from patchctl.engine.options import Options
from patchctl.guard.hook.stops import is_in_uv_cache
from patchctl.guard.registries import read_installed
from patchctl.projects.installed import installed_registries
from patchctl.system import ospath
from patchctl.system.filesystem import is_writable
from patchctl.system.paths import is_within
from patchctl.target.distribution import Distribution, Site
from patchctl.target.environment import Target


class Guarded:
    def __init__(self, target: Target, home: str) -> None:
        """`home` is the real path of the site folder that the hook is installed in."""
        self.target, self.home = target, home
        self.prefix = Site(home).prefix
        interpreter = target.interpreter
        sites = [ospath.realpath(s) for s in (interpreter.user_site, *interpreter.sites) if s]
        self.is_bundle = home not in sites
        """Whether `home` is a tree that the program added itself, as in Lambda, pex and shiv."""
        self.sites = [home]
        if not self.is_bundle:
            self.sites = list(dict.fromkeys([home, *sites]))
        # Neither the working folder nor a variable may decide which patches a program gets.
        self.registry, self.faults, self.is_whole = read_installed(installed_registries(self.sites))
        self.options = Options()
        self.options.registries = self.registry.registries

    def packages(self) -> set[str]:
        """The packages that have patches, applied or not."""
        listed = (name for patch in self.registry.patches.values() for name in patch.packages)
        return {*listed, *self.faults, *(each.name for each in self.target.patched())}

    def portable(self, path: str) -> str:
        """Gives a path in the environment from `home`, as the hook's `locate` reads it."""
        if path == self.home:
            return "."
        if is_within(path, self.home) or (self.prefix and is_within(path, self.prefix)):
            return f"./{ospath.relpath(path, self.home)}"
        return path

    def refusal_to_write(self, distribution: Distribution) -> str:
        """Why the guard must not patch the distribution, with what to do instead; or ""."""
        site = distribution.site
        wheels = "Install a wheel that `patchctl wheel` has patched."
        if is_in_uv_cache(site.path):
            return f"{site.path} is in uv's cache, which is never patched. {wheels}"
        if site.path != self.home and not (self.prefix and site.prefix == self.prefix):
            return (
                f"The registry is not installed in {site.path}, so the guard leaves that. {wheels}"
            )
        if not is_writable(site.path):
            return f"{site.path} is read-only, so run that where the environment is made."
        return ""

    def keeps_cache(self) -> bool:
        """Whether `home` is this environment's alone. pex shares each wheel's folder among apps."""
        has_others = len(Site(self.home).distributions) > 1
        return (has_others or not self.is_bundle) and not is_in_uv_cache(self.home)
