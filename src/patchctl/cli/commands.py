"""Every command and option. An option has the name of an API parameter, and uses its default."""

from __future__ import annotations

from typing import Any, NamedTuple

from patchctl.engine.options import LOCK_TIMEOUT, ORPHAN_POLICIES

Option = tuple[tuple[str, ...], dict[str, Any]]


def option(*names: str, **settings: Any) -> Option:
    return names, settings


def switch(*names: str, help: str) -> Option:
    return option(*names, action="store_true", help=help)


def words(name: str, metavar: str, help: str, nargs: str = "*") -> Option:
    return option(name, nargs=nargs, metavar=metavar, help=help)


class Command(NamedTuple):
    summary: str
    options: list[Option]
    examples: list[str]


IDS = words("ids", "ID", "the patches; all of them if none is named")
ID = option("id", metavar="ID", help="the patch")
REGISTRY = option(
    "--registry",
    action="append",
    metavar="DIR",
    help="a folder of patches; repeatable (default: $PATCHCTL_REGISTRY, else ./patches)",
)
TARGET = [
    option(
        "--python",
        action="append",
        metavar="PATH",
        help="an interpreter or venv; repeatable (default: the active one, or the project's)",
    ),
    option("--site", action="append", metavar="DIR", help="a `pip install --target` tree"),
    option(
        "--lock-timeout",
        type=float,
        metavar="SECONDS",
        help=f"how long to wait for another run (default: {LOCK_TIMEOUT:g})",
    ),
]
INDEX = option("--index-url", metavar="URL", help="the index, in place of the project's own")
DOWNLOADS = [switch("--offline", help="take downloads from the cache only"), INDEX]
DRY_RUN = switch("--dry-run", help="write nothing, and exit as the plan would")
FORCE = switch("--force", help="overwrite files edited by hand, after saving them elsewhere")
ORPHANS = option(
    "--orphans",
    choices=ORPHAN_POLICIES,
    help="what to do about applied patches that are in no registry (default: fail)",
)
DEEP = switch("--deep", help="run the post-conditions again")
PRE = switch("--pre", help="try pre-releases too")
OUTPUT = [
    switch("--json", help="print one JSON object, also on failure"),
    switch("-q", "--quiet", help="print only problems"),
    switch("-v", "--verbose", help="also print each step of the work, and each file"),
]
USUAL = [REGISTRY, *TARGET]

GROUPS = {
    "every day": ["apply", "check", "new"],
    "in CI scripts and images": ["status", "diff", "revert", "env", "fetch", "wheel", "vex"],
    "to set up a project": ["init", "add", "record", "scan", "completion"],
    "to maintain patches": ["edit", "lint", "survey", "refresh", "retire", "schema"],
}
"""The order of `patchctl --help`, by who runs the commands."""

COMMANDS = {
    "init": Command(
        "make the patches a dependency of the project",
        [
            option(
                "--patchctl",
                metavar="URL",
                help="where installers get patchctl (default: where this one came from)",
            ),
            option("--group", metavar="NAME", help="put the registry in this dependency group"),
            switch("--remove", help="undo init and revert the patches; the patch files stay"),
            *USUAL,
        ],
        [
            "init",
            "init --patchctl git+https://git.example.com/tools/patchctl@v1",
            "init --group dev",
            "init --remove",
        ],
    ),
    "apply": Command(
        "bring the environment to what the registry says",
        [IDS, DRY_RUN, FORCE, ORPHANS, *DOWNLOADS, *USUAL],
        ["apply", "apply --python .venv --dry-run", "apply --orphans revert"],
    ),
    "check": Command(
        "fail unless every patch is in place; read-only",
        [IDS, DEEP, ORPHANS, *USUAL],
        ["check", "check --deep --json"],
    ),
    "status": Command("show every patch's state", [IDS, *USUAL], ["status --python .venv"]),
    "diff": Command(
        "show what the patches change, or would", [IDS, *DOWNLOADS, *USUAL], ["diff my-fix | less"]
    ),
    "revert": Command(
        "take patches out, byte for byte",
        [
            words("ids", "ID", "the patches"),
            switch("--all", help="every patch, leaving no trace of patchctl"),
            *(DRY_RUN, FORCE, *DOWNLOADS, *USUAL),
        ],
        ["revert my-fix", "revert --all"],
    ),
    "env": Command(
        "print the applied patches' variables",
        [
            option("--format", choices=("shell", "powershell", "dotenv"), help="default: shell"),
            *USUAL,
        ],
        ["env > patches.sh", 'env --format dotenv >> "$GITHUB_ENV"'],
    ),
    "vex": Command(
        "tell scanners which advisories the patches fix",
        [
            option(
                "--format",
                choices=("openvex", "pip-audit", "requirements"),
                help="default: openvex; `requirements` lists the releases of patched wheels",
            ),
            option("--author", metavar="NAME", help="who issues the OpenVEX document"),
            *(DEEP, ORPHANS, *USUAL),
        ],
        ["vex > vex.json", "vex --format pip-audit", "vex --format requirements > releases.txt"],
    ),
    "fetch": Command(
        "fill the download cache, for `apply --offline`", [IDS, INDEX, *USUAL], ["fetch"]
    ),
    "add": Command(
        "copy a bundled patch into the registry, or list them",
        [words("ids", "ID", "the bundled patches to copy"), *USUAL],
        ["add", "add transformers-symlink"],
    ),
    "lint": Command(
        "validate the registry; needs no package installed", USUAL, ["lint --registry ci/patches"]
    ),
    "edit": Command(
        "make a package's files safe to edit in place",
        [
            option("package", metavar="NAME", help="the distribution"),
            words("files", "FILE", "the files; all of its text files if none is named"),
            *USUAL,
        ],
        ["edit requests", "edit requests requests/adapters.py"],
    ),
    "new": Command(
        "make a patch from edits in place, an advisory, commits or diffs",
        [
            ID,
            option("--package", metavar="NAME", help="the distribution"),
            option("--advisory", metavar="ID_OR_FILE", help="take the fix from this OSV record"),
            option("--diff", action="append", metavar="FILE", help="fit this diff; repeatable"),
            option("--repo", metavar="REPO", help="upstream's git repository: a folder or a URL"),
            option(
                "--commit",
                action="append",
                metavar="REV",
                help="fit this commit, range A..B or pull request; repeatable",
            ),
            option("--exclude", action="append", metavar="GLOB", help="leave out; repeatable"),
            switch("--no-test", help="do not run the change's tests, or make them checks"),
            option("--watch", metavar="TARGET", help="watch this module:qualname"),
            option("--summary", metavar="TEXT", help="what the patch is for"),
            option("--fixes", action="append", metavar="ID", help="an advisory; repeatable"),
            switch("--update", help="fold further edits into an existing patch"),
            *(*DOWNLOADS, *USUAL),
        ],
        [
            "new pool-size --package requests",
            "new pool-size --update",
            "new proxy-auth --advisory CVE-2023-32681",
            "new pr-123 --package requests --diff 123.diff",
            "new fix --package requests --repo ../requests --commit 96ba401",
            "new retry --package requests --watch requests.adapters:HTTPAdapter",
        ],
    ),
    "record": Command(
        "run a patch script, and make patches of what it changed",
        [
            ID,
            words("script", "COMMAND", "the script and its arguments, after --"),
            option("--summary", metavar="TEXT", help="what the patches are for"),
            *(*DOWNLOADS, *USUAL),
        ],
        ["record ci-fixes -- sh ci/fix-packages.sh", "record pins --python .venv -- python fix.py"],
    ),
    "scan": Command(
        "list installed files that were changed by hand; read-only",
        [
            switch("--diff", help="show the changes, against each release's wheel"),
            *DOWNLOADS,
            *USUAL,
        ],
        ["scan --python /opt/venv", "scan --diff > changes.diff"],
    ),
    "survey": Command(
        "try the patches on other releases",
        [
            words("requirements", "REQUIREMENT", "the releases; default: those past each range"),
            option(
                "--patch",
                dest="ids",
                action="append",
                metavar="ID",
                help="try only this patch; repeatable",
            ),
            option("--format", choices=("table", "markdown"), help="default: table"),
            option(
                "--fail-on",
                type=lambda text: text.split(","),
                action="extend",
                metavar="LIST",
                help="exit 1 on these verdicts, or on `expired`",
            ),
            *(PRE, *DOWNLOADS, *USUAL),
        ],
        ['survey "requests==2.33.0"', "survey --fail-on upstream,conflict,expired"],
    ),
    "refresh": Command(
        "carry a patch over to another release",
        [
            words("id", "ID", "the patch", nargs="?"),
            option("--to", metavar="VERSION", help="the release (default: the installed one)"),
            switch("--all", help="after a bump: carry or retire every patch, and list the rest"),
            option("--format", choices=("table", "markdown"), help="default: table"),
            *(*DOWNLOADS, *USUAL),
        ],
        ["refresh pool-size --to 2.33.0", "refresh --all", "refresh --all --format markdown"],
    ),
    "retire": Command(
        "record where upstream landed a fix",
        [ID, switch("--remove", help="revert the patch and delete its entry"), PRE, INDEX, *USUAL],
        ["retire pool-size", "retire pool-size --remove"],
    ),
    "wheel": Command(
        "write patched wheels, with a local version label",
        [
            words("wheels", "WHEEL", "a path or a requirement; default: all that is patched"),
            option("-o", "--output", required=True, metavar="DIR", help="where to write them"),
            *(*DOWNLOADS, *USUAL),
        ],
        ["wheel -o wheelhouse", "wheel requests==2.32.3 -o wheelhouse"],
    ),
    "schema": Command("print the manifest's JSON Schema", [], ["schema > patch.schema.json"]),
    "completion": Command(
        "print a shell's completion script",
        [option("shell", choices=("bash", "zsh", "tcsh"), help="the shell")],
        ["completion bash > ~/.local/share/bash-completion/completions/patchctl"],
    ),
}
