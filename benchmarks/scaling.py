"""What ten times the patches, the hunks or the file size costs."""

from harness import once, quietly, tool, with_patchctl
from support.project import replace, step


def source(functions):
    return [
        line
        for n in range(functions)
        for line in (f"def f{n}(x):\n", f"    return g(x, {n})\n", "\n", "\n")
    ]


def diff_of(lines, hunks):
    """Made against a file with more lines on top, so that every hunk has to be searched for."""
    old = ["# gone\n"] * 4 + lines
    pieces = ["--- a/demo/m.py\n+++ b/demo/m.py\n"]
    for at in range(9, len(old) - 4, len(lines) // hunks // 4 * 4):
        context = "".join(f" {line}" for line in old[at - 3 : at])
        pieces.append(
            f"@@ -{at - 2},5 +{at - 2},5 @@\n{context}-{old[at]}+    return 0\n {old[at + 1]}"
        )
    return "".join(pieces)


def diffs(functions, hunks, patches=1):
    lines = source(functions)
    diff = diff_of(lines, hunks)

    def write(project, package):
        for n in range(patches):
            project.diff_patch(f"p{n}", diff.replace("demo/m", f"{package}/m{n}"), package=package)

    return {f"demo/m{n}.py": "".join(lines) for n in range(patches)}, write


def rewrites(functions):
    def write(project, package):
        part = step(
            "ast", file=f"{package}/m.py", match="g($$$A)", rewrite="h($$$A, 0)", count="all"
        )
        project.patch("p", part, package=package)

    return {"demo/m.py": "".join(source(functions))}, write


def stacked(patches):
    def write(project, package):
        for n in range(patches):
            part = replace(f"{package}/m.py", f"g(x, {n})", f"h(x, {n})")
            project.patch(f"p{n}", part, package=package)

    return {"demo/m.py": "".join(source(2000))}, write


def data_file(megabytes, kind):
    lines = [f"{n:099}\n" for n in range(megabytes * 10_000)]
    at = len(lines) // 2

    def write(project, package):
        path = f"{package}/data.txt"
        if kind == "text":
            project.patch("p", replace(path, lines[at], "new\n"), package=package)
        else:
            hunk = f"@@ -{at},3 +{at},3 @@\n {lines[at - 1]}-{lines[at]}+new\n {lines[at + 1]}"
            project.diff_patch("p", f"--- a/{path}\n+++ b/{path}\n{hunk}", package=package)

    return {"demo/data.txt": "".join(lines)}, write


def main(folder):
    project = with_patchctl(folder / "scaling")
    jobs = {}

    def case(name, files, write_patches):
        package = f"case{len(jobs)}"
        project.install(
            package, "1.0", {path.replace("demo", package): text for path, text in files.items()}
        )
        project.registry = project.folder / package
        write_patches(project, package)
        revert = quietly(project, "revert", "--all")
        jobs[name] = tool(project, "apply", "--registry", project.registry, after=revert)

    pairs = {
        "patches": (diffs(100, 2, 200), diffs(100, 2, 2000)),
        "patches on one file": (stacked(200), stacked(2000)),
        "hunks": (diffs(10_000, 500), diffs(10_000, 5000)),
        "file size, diff": (diffs(2500, 20), diffs(25_000, 20)),
        "file size and matches, ast": (rewrites(500), rewrites(5000)),
        "file size, to 100 MB, diff": (data_file(10, "diff"), data_file(100, "diff")),
        "file size, to 100 MB, text": (data_file(10, "text"), data_file(100, "text")),
    }
    for name, (base, tenfold) in pairs.items():
        case(name, *base)
        case(f"{name} x10", *tenfold)
    print("\n| ten times the | base, ms | tenfold, ms | ratio | tenfold, peak MB |")
    print("|---|--:|--:|--:|--:|")
    for name in pairs:
        small, large = jobs[name], jobs[f"{name} x10"]
        # This run also warms the page cache.
        peak = large.peak_mb()
        once({"base": small, "tenfold": large})
        base, tenfold = small.ms, large.ms
        ratio = tenfold / base
        print(f"| {name} | {base:.0f} | {tenfold:.0f} | {ratio:.1f} | {peak:.0f} |", flush=True)
