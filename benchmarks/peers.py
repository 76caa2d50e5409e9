"""patchctl beside other tools, on the same diffs of real packages."""

import shutil

from harness import Job, patchable, quietly, race, show, small_diff, tool, with_patchctl
from support.project import write_files
from support.wheels import make_wheel, real_wheel

PEERS = ("patch-package==0.1.4", "patch-package-py==0.2.1", "patch-ng==1.19.1")
FIVE = ("requests", "urllib3", "jinja2", "click", "werkzeug")
PACKAGES = {
    "requests": "2.32.3",
    "urllib3": "2.2.3",
    "jinja2": "3.1.4",
    "click": "8.1.7",
    "werkzeug": "3.0.4",
    "flask": "3.0.3",
    "httpx": "0.27.2",
    "httpcore": "1.0.6",
    "anyio": "4.6.0",
    "starlette": "0.40.0",
    "fastapi": "0.115.2",
    "uvicorn": "0.32.0",
    "pydantic": "2.9.2",
    "celery": "5.4.0",
    "kombu": "5.4.2",
    "redis": "5.1.1",
    "paramiko": "3.5.0",
    "gunicorn": "23.0.0",
    "tqdm": "4.66.5",
    "marshmallow": "3.22.0",
}


class Case:
    """One set of diffs, saved in each tool's own way."""

    def __init__(self, project, name, packages, files_each):
        self.project, self.folder = project, project.folder / name
        self.old, self.new, self.series = {}, {}, []
        for package in packages:
            version, paths = patchable(project, package)
            assert len(paths) >= files_each, package
            for number, path in enumerate(paths[-files_each:]):
                diff, self.new[path] = small_diff(project.site, path)
                self.old[path] = (project.site / path).read_text()
                self.series.append(f"{package}-{number}.diff")
                files = {f"series/{self.series[-1]}": diff}
                if files_each == 1:
                    files[f"plus/patches/{package}+{version}.patch"] = diff
                    files[f"equals/patches/{package}=={version}.patch"] = small_diff(
                        project.site, path, ("", "")
                    )[0]
                manifest = f'package = "{package}"\nversions = ">={version},<99"\n'
                files[f"manifests/{package}-{number}/patch.toml"] = (
                    manifest + '[[steps]]\nkind = "diff"\nsource = "d"\n'
                )
                files[f"manifests/{package}-{number}/d"] = diff
                write_files(self.folder, files)
        joined = "".join((self.folder / "series" / name).read_text() for name in self.series)
        write_files(
            self.folder, {"all.diff": joined, "series/series": "\n".join(self.series) + "\n"}
        )

    def assert_patched(self):
        assert all(
            (self.project.site / path).read_text() == text for path, text in self.new.items()
        )

    def undo_by_hand(self):
        self.assert_patched()
        write_files(self.project.site, self.old)
        shutil.rmtree(self.project.site / ".pc", ignore_errors=True)

    def revert(self):
        self.assert_patched()
        quietly(self.project, "revert", "--all")()

    def others(self, **options):
        programs, site, diff = (
            self.project.venv / "bin",
            self.project.site,
            self.folder / "all.diff",
        )
        return {
            "patch-package": Job([programs / "patch-package"], self.folder / "equals", **options),
            "patch-package-py": Job(
                [programs / "p12y", "apply", "-e", self.project.venv],
                self.folder / "plus",
                **options,
            ),
            "patch-ng": Job(
                [programs / "python", "-m", "patch_ng", "-d", site, diff], site, **options
            ),
            "GNU patch": self.gnu_patch(**options),
        }

    def gnu_patch(self, **options):
        command = [
            "patch",
            "-p1",
            "-N",
            "-r-",
            "--no-backup-if-mismatch",
            "-i",
            self.folder / "all.diff",
        ]
        return Job(command, self.project.site, **options)


def fastest_peer(jobs):
    return min(("patch-package", "patch-package-py", "patch-ng"), key=lambda name: jobs[name].ms)


def main(folder):
    project = with_patchctl(folder / "peers", *PEERS)
    for name, version in PACKAGES.items():
        project.install_wheel(real_wheel(f"{name}=={version}"))
    first_apply(project)
    many_diffs(project)
    nothing_to_do(project, folder)


def first_apply(project):
    case = Case(project, "one", FIVE[:1], 1)
    bare, manifests = (
        ["apply", "--registry", case.folder / each] for each in ("plus/patches", "manifests")
    )
    jobs = {
        "patchctl, a bare diff": tool(project, *bare, after=case.revert),
        "patchctl, a manifest with a range": tool(project, *manifests, after=case.revert),
        **case.others(after=case.undo_by_hand),
    }
    race(jobs, 31)
    show("first apply of one small diff", jobs, fastest_peer(jobs))


def many_diffs(project):
    case = Case(project, "many", PACKAGES, 10)
    quilt = ["env", f"QUILT_PATCHES={case.folder / 'series'}", "quilt", "push", "-aq"]
    jobs = {
        "patchctl": tool(
            project, "apply", "--registry", case.folder / "manifests", after=case.revert
        ),
        "quilt push -a": Job(quilt, project.site, after=case.undo_by_hand),
        "GNU patch": case.gnu_patch(after=case.undo_by_hand),
    }
    show("first apply of 200 diffs over 20 packages", race(jobs, 3), "quilt push -a")


def nothing_to_do(project, folder):
    case = Case(project, "five", FIVE, 1)
    registry = ["--registry", case.folder / "manifests"]
    quietly(project, "apply", *registry)()

    crowded, large = (with_patchctl(folder / name, *PEERS) for name in ("crowded", "large"))
    fillers = [
        make_wheel(folder / "fillers", f"filler{n}", "1.0", {f"filler{n}/__init__.py": ""})
        for n in range(500)
    ]
    crowded.uv("install", "--no-index", "--no-cache", *fillers)
    large.install_wheel(real_wheel("flashinfer-cubin==0.6.6"))
    for other in (crowded, large):
        for name in FIVE:
            other.install_wheel(real_wheel(f"{name}=={PACKAGES[name]}"))
    shutil.copytree(case.folder / "manifests", crowded.registry)
    shutil.copytree(
        case.folder / "manifests", large.registry, ignore=shutil.ignore_patterns(f"{FIVE[-1]}-*")
    )
    append = '[[steps]]\nkind = "text"\nfile = "flashinfer_cubin/__init__.py"\nappend = "# patched"'
    large.patch("cubin", append, package="flashinfer-cubin", versions="*")
    for other in (crowded, large):
        quietly(other, "apply")()

    jobs = {
        "patchctl check": tool(project, "check", *registry),
        "patchctl apply": tool(project, "apply", *registry),
        "patchctl check, among 500 more distributions": tool(crowded, "check"),
        "patchctl apply, among 500 more distributions": tool(crowded, "apply"),
        "patchctl check, a 2.5 MB RECORD": tool(large, "check"),
        "patchctl apply, a 2.5 MB RECORD": tool(large, "apply"),
        "python -c pass": Job([project.python, "-c", "pass"], project.folder),
        # Each of these finds the work done, and some of them call that a failure.
        **case.others(after=case.assert_patched, codes=(0, 1, 255)),
    }
    race(jobs, 41)
    show("5 patches, nothing to do", jobs, fastest_peer(jobs))
    for base in ("python -c pass", "patchctl check"):
        ours = (name for name in jobs if "patchctl" in name)
        ratios = (f"{name} {jobs[name].ms / jobs[base].ms:.2f}x" for name in ours)
        print(f"\nAgainst {base}: {'; '.join(ratios)}")
