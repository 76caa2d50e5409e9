"""Runs git to compare two texts, and to read a repository's commits.

Git runs with the user's settings only to find and fetch objects. Whatever goes into a patch comes
from a git that has no settings at all.
"""

from __future__ import annotations

import os
import re
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from patchctl.authoring.rebase import pull_requests
from patchctl.diffs.hunks import split_lines
from patchctl.engine.options import Options
from patchctl.errors import MachineError, UsageError
from patchctl.sources.download import redacted
from patchctl.system import ospath
from patchctl.versions import canonical_name, parse_version

# A git hook sets these, and they would lead git to the user's own repository.
_OTHER_REPOSITORY = (
    *("GIT_DIR", "GIT_COMMON_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY"),
    "GIT_NAMESPACE",
)
# The repository was named on purpose, so it may be bare.
_REACHING = ("-c", "safe.bareRepository=all", "-c", "clone.defaultRemoteName=origin")
# Only the last `commit HASH` line above a diff starts its comment, so a range spells it otherwise.
_MESSAGE = "%H%nAuthor: %an <%ae>%n%n%w(0,4,4)%B"
_HUNK = re.compile(rb"(?m)^@@ -(\d+)\S* \+(\d+).*\n((?:[-+ \\].*\n)*)")
_TAG = re.compile(r"[-_./@]?(?:v|r|rel|release|releases|version)?[-_./]?(v?\d.*)", re.IGNORECASE)

_Result = subprocess.CompletedProcess[bytes]


class Replacement(NamedTuple):
    """A range of a text's lines, and the lines that replace it."""

    start: int
    end: int
    added: list[bytes]


class Span(NamedTuple):
    """The hashes of the commits before and after a change, and what the user called it."""

    revision: str
    old: str
    new: str


def _git(folder: str, *arguments: str, data: bytes | None = None) -> _Result:
    """Runs git with the user's settings, which hold logins, proxies and trusted folders."""
    variables = {name: value for name, value in os.environ.items() if name not in _OTHER_REPOSITORY}
    return _run(folder, variables, "--no-replace-objects", *_REACHING, *arguments, data=data)


def _plain_git(
    scratch: str, *arguments: str, lines: Sequence[str] = (), borrowed: Mapping[str, str] = {}
) -> _Result:
    """Runs git with no settings. `scratch` stands in for the home folder and the repository."""
    variables = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("GIT_") or name == "GIT_EXEC_PATH"
    }
    variables |= dict.fromkeys(("HOME", "XDG_CONFIG_HOME", "GIT_DIR"), scratch)
    variables |= dict.fromkeys(("GIT_CONFIG_NOSYSTEM", "GIT_ATTR_NOSYSTEM"), "1")
    return _run(
        scratch,
        {**variables, **borrowed},
        *arguments,
        data="".join(f"{line}\n" for line in lines).encode(),
    )


def _run(
    folder: str, variables: Mapping[str, str], *arguments: str, data: bytes | None = None
) -> _Result:
    command = ["git", "-C", folder, *arguments]
    try:
        return subprocess.run(command, env=variables, input=data, capture_output=True)
    except FileNotFoundError:
        raise MachineError(
            "merging a change needs git, which is not on PATH",
            "Install git and run this again. `apply` does not need it.",
        ) from None


def _complaint(result: _Result) -> str:
    return redacted(result.stderr.decode(errors="replace").strip())


def changes(old: bytes, new: bytes, algorithm: str) -> list[Replacement]:
    """Returns the changes from `old` to `new`, as git finds them for a merge."""
    with tempfile.TemporaryDirectory(prefix="patchctl-") as folder:
        for name, data in (("old", old), ("new", new)):
            with open(ospath.join(folder, name), "wb") as file:
                file.write(data)
        # With no context at all, git would first drop the common ending, and may pair otherwise.
        options = ("--text", "-U1", "--no-indent-heuristic", f"--diff-algorithm={algorithm}")
        result = _plain_git(folder, "diff", "--no-index", *options, "old", "new")
    if result.returncode != (old != new) or (result.returncode and not result.stdout):
        raise MachineError(f"git diff failed: {_complaint(result)}")
    found, lines = [], split_lines(new)
    for old_line, new_line, body in _HUNK.findall(result.stdout):
        marks = b"".join(line[:1] for line in split_lines(body)).replace(b"\\", b"")
        old_at, new_at = (max(int(line) - 1, 0) for line in (old_line, new_line))
        for same, removed, added in re.findall(rb"( *)(-*)(\+*)", marks):
            start, new_start = old_at + len(same), new_at + len(same)
            old_at, new_at = start + len(removed), new_start + len(added)
            if removed or added:
                found.append(Replacement(start, old_at, lines[new_start:new_at]))
    return found


def _tagged(tag: str) -> str:
    """Returns the version in a tag such as `v1.2` or `rel_1_2`, or ""."""
    if not (match := _TAG.fullmatch(tag)):
        return ""
    text = match[1]
    if "." not in text:
        text = re.sub(r"[-_]", ".", text)
    return str(parse_version(text) or "")


class Repository:
    def __init__(self, folder: str, shown: str, scratch: str, *, is_clone: bool) -> None:
        self._folder = folder
        self._is_clone = is_clone
        self._scratch = scratch
        self.shown = shown
        self.spans: dict[str, Span] = {}
        """Each change that `commit` has returned, by its name."""
        # An empty repository borrows the objects, since the real one has settings of its own.
        init = ["init", "--quiet", "--bare", "--template="]
        if self._asked("--show-object-format") == "sha256":
            init.append("--object-format=sha256")
        self._output(_plain_git(scratch, *init))
        paths = {"GIT_OBJECT_DIRECTORY": "objects", "GIT_SHALLOW_FILE": "shallow"}
        self._borrowed = {
            name: ospath.abspath(ospath.join(folder, self._asked("--git-path", path)))
            for name, path in paths.items()
        }

    def commit(self, revision: str) -> tuple[str, bytes]:
        """Returns a change's name in short hashes, and its messages followed by its diff.

        The change is a commit, a range or a pull request. A merge commit is compared with its
        first parent.
        """
        if ".." in revision:
            start, _, end = revision.replace("...", "..").partition("..")
            return self._range(revision, self._required(start), self._required(end))
        if ends := pull_requests.ends(self, revision):
            return self._range(revision, *ends)
        found = self._required(revision)
        if not (parent := self._resolved(f"{found}^")):
            raise UsageError(
                f"--commit: {revision} has no parent in {self.shown}",
                "If that is a shallow clone, run `git fetch --deepen 1` in it.",
            )
        message = self.read("log", "-1", f"--format=commit {_MESSAGE}", found, "--")
        self.spans[found[:12]] = Span(revision, parent, found)
        return found[:12], message + self._diff(revision, parent, found)

    def blob(self, hash: str) -> bytes | None:
        result = _git(self._folder, "cat-file", "blob", hash)
        return None if result.returncode else result.stdout

    def find(self, revision: str) -> str:
        """Returns the hash of the commit that `revision` names, or ""."""
        found = self._resolved(revision)
        if found or not self._is_clone:
            return found
        # A clone lacks the commits that no branch has, such as a pull request's.
        fetched = _git(self._folder, "fetch", "--quiet", "--no-tags", "--", "origin", revision)
        if fetched.returncode:
            return ""
        return self._resolved("FETCH_HEAD")

    def tips(self, *kinds: str) -> list[str]:
        """Returns the hashes of the refs of these kinds: `--branches`, `--tags` or `--remotes`."""
        return self._asked(*kinds).split()

    def is_ancestor(self, older: str, newer: str) -> bool:
        """Whether the commit `newer` is `older` or descends from it. Both are hashes."""
        return not self._plain("merge-base", "--is-ancestor", older, newer).returncode

    def release_tags(self, package: str) -> dict[str, str]:
        """Maps each version that a tag names, as `packaging` spells it, to its commit's hash.

        A tag is only a hint: the release may have been built from other files.
        """
        objects = "%(objecttype) %(objectname) %(*objecttype) %(*objectname)"
        layout = f"--format=%(refname:strip=2) {objects}"
        listed = self._output(_git(self._folder, "for-each-ref", layout, "refs/tags"))
        named, unnamed = {}, {}
        own_name = re.compile(canonical_name(package).replace("-", "[-_.]"), re.IGNORECASE)
        for line in listed.decode(errors="replace").splitlines():
            tag, *_, kind, hash = line.split()
            if kind == "tag":
                hash = self._resolved(hash)
            elif kind != "commit":
                continue
            if (name := own_name.match(tag)) and (version := _tagged(tag[name.end() :])):
                named[version] = hash
            elif version := _tagged(tag):
                unnamed[version] = hash
        # In a repository of several packages, a tag without a name may be another's.
        return {version: hash for version, hash in (unnamed | named).items() if hash}

    def is_like_its_host(self) -> bool:
        """Whether HEAD is the default branch, and the branches are as new as the other refs.

        A working clone may be behind, and may have anything checked out.
        """
        if self.tips("--remotes"):
            return False
        is_bare = self._asked("--is-bare-repository") == "true"
        return is_bare or self.tips("--branches") == [self._resolved("HEAD")]

    def read(self, *arguments: str, lines: Sequence[str] = ()) -> bytes:
        """Returns the output of a git that has no settings and no refs, only the objects."""
        return self._output(self._plain(*arguments, lines=lines))

    def read_fetching(self, *arguments: str) -> bytes:
        """Like `read`, for a command that compares files which a partial clone may lack."""
        if (result := self._plain(*arguments)).returncode:
            _git(self._folder, *arguments)
            result = self._plain(*arguments)
        return self._output(result)

    def fetch_blobs(self, hashes: Sequence[str]) -> None:
        """Makes a partial clone fetch these files in one request, and not in one for each."""
        packing = ("pack-objects", "--quiet", "--stdout", "--window=0")
        if self._plain("cat-file", "--batch-check", lines=hashes).stdout.count(b" missing"):
            _git(self._folder, *packing, data="".join(f"{each}\n" for each in hashes).encode())

    def _plain(self, *arguments: str, lines: Sequence[str] = ()) -> _Result:
        return _plain_git(self._scratch, *arguments, lines=lines, borrowed=self._borrowed)

    def _range(self, revision: str, start: str, end: str) -> tuple[str, bytes]:
        bases = self._plain("merge-base", "--all", start, end).stdout.decode().split()
        if len(bases) != 1:
            raise UsageError(
                f"--commit: {revision} has no single merge base in {self.shown}",
                "Give A..B, where A is an ancestor of B. "
                "If that is a shallow clone, run `git fetch --unshallow` in it.",
            )
        (base,) = bases
        layout = f"--format=Commit {_MESSAGE}"
        messages = self.read("log", "--reverse", "--topo-order", layout, f"{base}..{end}", "--")
        name = f"{base[:12]}..{end[:12]}"
        self.spans[name] = Span(revision, base, end)
        return name, messages + self._diff(revision, base, end)

    def _diff(self, revision: str, old: str, new: str) -> bytes:
        # Counting the lines makes a partial clone fetch the files. `:/` is the whole repository.
        fetched = _git(self._folder, "diff-tree", "-r", "--shortstat", old, new, "--", ":/")
        result = self._plain("diff-tree", "-M", "--binary", "--full-index", old, new, "--")
        if result.returncode:
            # If the fetch failed, that is the cause.
            self._output(fetched)
        if not self._output(result):
            raise UsageError(f"--commit: {revision} changes no file")
        return result.stdout

    def _required(self, revision: str) -> str:
        if found := self.find(revision or "HEAD"):
            return found
        raise UsageError(f"--commit: {self.shown} has no commit {revision!r}")

    def _resolved(self, revision: str) -> str:
        name = f"{revision}^{{commit}}"
        result = _git(self._folder, "rev-parse", "--verify", "--quiet", "--end-of-options", name)
        if result.returncode:
            return ""
        return result.stdout.decode().strip()

    def _asked(self, *arguments: str) -> str:
        return os.fsdecode(self._output(_git(self._folder, "rev-parse", *arguments))).rstrip("\n")

    def _output(self, result: _Result) -> bytes:
        if result.returncode:
            raise MachineError(f"{self.shown} cannot be read: {_complaint(result)}")
        return result.stdout


@contextmanager
def opened(location: str, options: Options) -> Iterator[Repository]:
    """Yields the repository. A folder is read in place. A URL gets a temporary partial clone."""
    shown = redacted(location)
    with tempfile.TemporaryDirectory(prefix="patchctl-") as scratch:
        if os.path.isdir(location):
            if (result := _git(location, "rev-parse", "--git-dir")).returncode:
                raise UsageError(f"--repo {shown}: {_complaint(result)}")
            yield Repository(location, shown, scratch, is_clone=False)
            return
        if ":" not in location:
            raise UsageError(f"--repo {shown} is neither a folder nor a URL")
        if options.offline:
            raise UsageError(f"with --offline, --repo must be a folder, not {shown}")
        options.progress(f"Cloning {shown}", 0, 0)
        result = _git(
            scratch, "clone", "--quiet", "--bare", "--filter=blob:none", "--", location, "clone"
        )
        if result.returncode:
            raise MachineError(f"{shown} cannot be cloned: {_complaint(result)}")
        yield Repository(ospath.join(scratch, "clone"), shown, scratch, is_clone=True)
