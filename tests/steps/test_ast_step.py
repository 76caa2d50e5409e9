"""The `ast` step, on source as people write it."""

import ast

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.steps import Outcome, run_step


def rewrite(source, match, rewrite, **keys):
    return run_step({"m.py": source}, "ast", file="m.py", match=match, rewrite=rewrite, **keys)


CASES = {
    "layout is not structure": ("y = f( 1 ,\n  'a' )  # c\n", 'f(1, "a")', "g()", "y = g()  # c\n"),
    "a sum under a product": ("y = g(a+b)*2\n", "g($X)", "$X", "y = (a+b)*2\n"),
    "no needless parentheses": ("y = g(a*b)+2\n", "g($X)", "$X", "y = a*b+2\n"),
    "parentheses that are there": ("y = (g(a+b))*2\n", "g($X)", "$X", "y = (a+b)*2\n"),
    "a capture under an attribute": ("g(a or b)\n", "g($X)", "$X.real", "(a or b).real\n"),
    "a number under an attribute": ("g(1)\n", "g($X)", "$X.real", "(1).real\n"),
    "the right of a minus": ("y = 1 - g(a - b)\n", "g($X)", "$X", "y = 1 - (a - b)\n"),
    "a lambda that is called": ("g(lambda: 1)()\n", "g($X)", "$X", "(lambda: 1)()\n"),
    "a tuple as an argument": ("y = 1, 2\n", "y = $X", "y = f($X)", "y = f((1, 2))\n"),
    "lines that leave their brackets": ("y = g(a +\n  b)\n", "g($X)", "$X", "y = (a +\n  b)\n"),
    "a generator": ("sum(x for x in y)\n", "sum($X)", "sum($X, 0)", "sum((x for x in y), 0)\n"),
    "a comment in a capture": ("g([1,  # one\n 2])\n", "g($X)", "h($X)", "h([1,  # one\n 2])\n"),
    "a run of arguments": ("f(1, *a, k=2)\n", "f($$$A)", "g($$$A, z=0)", "g(1, *a, k=2, z=0)\n"),
    "an empty run first": ("f()\n", "f($$$A)", "g($$$A, z=0)", "g(z=0)\n"),
    "an empty run last": ("f()\n", "f($$$A)", "g(0, $$$A)", "g(0)\n"),
    "a run in parentheses": ("f((a), (b))\n", "f($$$A)", "g($$$A)", "g((a), (b))\n"),
    "a keyword among others": (
        "f(a, k=1, j=2)\n",
        "f($$$A, k=$V, $$$B)",
        "f($$$A, $$$B)",
        "f(a, j=2)\n",
    ),
    "an argument goes, the layout stays": (
        "f(\n    a,\n    b,  # why\n    z,\n)\n",
        "f($$$A, z)",
        "f($$$A)",
        "f(\n    a,\n    b  # why\n    )\n",
    ),
    "only the callee changes": (
        "f(\n    a,\n    b,  # why\n)\n",
        "f($$$A)",
        "g($$$A)",
        "g(a,\n    b,  # why\n)\n",
    ),
    "a name used twice": ("f(a, a)\nf(a, b)\n", "f($X, $X)", "g($X)", "g(a)\nf(a, b)\n"),
    "an attribute's name": ("y = o.size\n", "o.$N", "p.$N", "y = p.size\n"),
    "1 is not True": ("f(1)\nf(True)\nf(1.0)\n", "f(1)", "g()", "g()\nf(True)\nf(1.0)\n"),
    "a dollar in a string": ("f('$X')\nf('y')\n", "f('$X')", "g('$Y')", "g('$Y')\nf('y')\n"),
    "text that is no code": (
        "# f(1)\ns = 'f(1)'\nf(1)\n",
        "f(1)",
        "g()",
        "# f(1)\ns = 'f(1)'\ng()\n",
    ),
    "a removed statement": ("a()\nb()\nc()\n", "b()", "", "a()\nc()\n"),
    "a block that empties": ("if x:\n    b()\n", "b()", "", "if x:\n    pass\n"),
    "a removal beside a comment": ("a()\nb()  # keep\n", "b()", "", "a()\n# keep\n"),
    "a removal in a shared line": ("a(); b()\n", "b()", "", "a(); pass\n"),
    "statements for one": (
        "def f():\n\tx = 1\n",
        "x = $V",
        "x = $V\nif x:\n    y = 2",
        "def f():\n\tx = 1\n\tif x:\n\t    y = 2\n",
    ),
    "an elif": (
        "if a:\n    b()\nelif(c):\n    d()\n",
        "if c:\n    $$$B",
        "if c and e:\n    $$$B",
        "if a:\n    b()\nelif c and e:\n    d()\n",
    ),
    "a block that moves left": (
        "def f():\n    with lock:\n        # why\n        a('''1\n        2''')\n\n        b()\n",
        "with lock:\n    $$$BODY",
        "$$$BODY",
        "def f():\n    # why\n    a('''1\n        2''')\n\n    b()\n",
    ),
    "a block that moves right": (
        "a()\nb()\nc()\nd()\n",
        "a()\n$$$S\nd()",
        "try:\n    $$$S\nfinally:\n    d()",
        "try:\n    b()\n    c()\nfinally:\n    d()\n",
    ),
    "a new parameter": (
        "def f(a, b=1, *c):  # c\n    return a\n",
        "def f($$$P):\n    $$$B",
        "def f($$$P, new=None):\n    $$$B",
        "def f(a, b=1, *c, new=None):\n    return a\n",
    ),
    "a decorator goes": (
        "@d\ndef f():\n    pass\n",
        "@d\ndef f():\n    $$$B",
        "def f():\n    $$$B",
        "def f():\n    pass\n",
    ),
    "an imported name": (
        "from a import b, c\n",
        "from a import $$$N",
        "from z import $$$N",
        "from z import b, c\n",
    ),
    "inside an f-string": ("s = f'{f(1)}!'\n", "f($X)", "g($X)", "s = f'{g(1)}!'\n"),
    "wide characters before it": ("s = 'é€😀'; f(1)\n", "f($X)", "g($X)", "s = 'é€😀'; g(1)\n"),
    "odd line breaks before it": (
        "\x0c\ns = '\u2028'\nf(1)\n",
        "f(1)",
        "g()",
        "\x0c\ns = '\u2028'\ng()\n",
    ),
    "CRLF": ("a = 1\r\nf(1)\r\n", "f($X)", "g($X)\nh()", "a = 1\r\ng(1)\r\nh()\r\n"),
    "mixed line ends": ("a = 1\r\nb = 2\nf(1)\r\n", "f(1)", "g()", "a = 1\r\nb = 2\ng()\r\n"),
    "a BOM": ("\ufefff(1)\n", "f(1)", "g()", "\ufeffg()\n"),
    "no last newline": ("f(1)", "f(1)", "g()", "g()"),
}


@pytest.mark.parametrize("case", CASES)
def test_rewrites(case):
    source, match, template, expected = CASES[case]
    assert rewrite(source, match, template) == Outcome("applied", {"m.py": expected.encode()})


def test_a_declared_encoding_is_kept_and_is_respected():
    source = "# coding: latin-1\ns = 'é'; f(1)\n".encode("latin-1")
    assert (
        rewrite(source, "f(1)", "g('ü')").files["m.py"].endswith("'é'; g('ü')\n".encode("latin-1"))
    )
    assert "does not fit m.py's encoding" in rewrite(source, "f(1)", "g('€')").detail


def test_nested_matches_are_all_counted_and_rewritten():
    result = rewrite("y = g(g(a + b) * 2) * 3\n", "g($X)", "$X", count=2)
    assert result.files["m.py"] == b"y = (a + b) * 2 * 3\n"


def test_any_other_count_is_a_conflict_that_names_the_lines():
    source = "f(1)\n\nf(2)\n"
    assert (
        "expected 1 match of `f($X)` in m.py, found 2: m.py:1, m.py:3"
        in rewrite(source, "f($X)", "g($X)").detail
    )
    assert rewrite(source, "f($X)", "g($X)", count="all").files["m.py"] == b"g(1)\n\ng(2)\n"
    assert rewrite(source, "h($X)", "g($X)", count="all").state == "conflict"


def test_a_count_spans_all_the_files_of_a_glob():
    files = {"p/a.py": "f(1)\n", "p/sub/b.py": "f(2)\n", "p/c.py": "x = 1\n"}
    keys = {"match": "f($X)", "rewrite": "g($X)", "count": 2}
    assert run_step(files, "ast", file="p/**/*.py", **keys).files["p/sub/b.py"] == b"g(2)\n"
    assert run_step(files, "ast", file="p/*.py", **keys).state == "conflict"


def test_within_limits_the_search():
    source = "f(0)\nclass A:\n    if True:\n        def m(self):\n            f(1)\n"
    assert rewrite(source, "f($X)", "g($X)", within="A.m").files["m.py"].count(b"f(0)") == 1
    assert "has no def or class A.n" in rewrite(source, "f($X)", "g($X)", within="A.n").detail


@pytest.mark.parametrize(
    ("match", "template"),
    [
        ("f($X)", "g($X)"),
        ("f($X)", "log(f($X))"),
        ("f($$$A)", "f($$$A, z=1)"),
        ("y = $V", "y = $V\nz = 2"),
    ],
)
def test_a_rewrite_is_not_made_twice(match, template):
    once = rewrite("y = f(1)\n", match, template)
    assert rewrite(once.files["m.py"], match, template) == Outcome("conflict", once.files)


@pytest.mark.parametrize(
    ("match", "template"), [("typo()", ""), ("P($X).typo()", "P($X)"), ("typo($X)", "$X")]
)
def test_a_pattern_that_never_matched_is_not_taken_for_present(match, template):
    assert rewrite("y = P(1).resolve()\n", match, template).state == "conflict"


def test_a_rewrite_that_cannot_mean_what_it_says_is_a_conflict():
    assert (
        "would not mean what it says at line 1"
        in rewrite("if x: a()\n", "a()", "if y:\n    b()").detail
    )


_ATOMS = st.sampled_from(["a", "1", "'s'", "f(a)", "[a]"])
_FORMS = [
    *(
        f"{{}} {operator} {{}}"
        for operator in ["+", "-", "*", "**", "<", "and", "or", "|", "<<", "in"]
    ),
    *("-{}", "not {}", "{} if {} else {}", "lambda: {}", "{}.x", "{}[{}]", "{}({})", "{}, {}"),
    *("[{} for q in {} if {}]", "await {}", "w := {}", "[*{}]", "{{**{}}}", "yield {}"),
]


def _expressions(atoms):
    def grow(inner):
        parts = st.lists(inner.map("({})".format), min_size=3, max_size=3)
        return st.builds(lambda form, texts: form.format(*texts), st.sampled_from(_FORMS), parts)

    return st.recursive(atoms, grow, max_leaves=6).map(
        lambda text: ast.unparse(ast.parse(f"({text})"))
    )


@given(
    context=_expressions(st.just("HERE")),
    argument=_expressions(_ATOMS),
    template=_expressions(st.just("HOLE")),
)
def test_a_rewrite_means_what_full_parentheses_would(context, argument, template):
    if "HERE" not in context:
        context = "HERE"
    source = "async def m():\n    y = {}\n".format(context.replace("HERE", f"old(({argument}))"))
    meant = source.replace(
        f"old(({argument}))", "({})".format(template.replace("HOLE", f"({argument})"))
    )
    result = run_step(
        {"m.pyi": source},
        "ast",
        file="m.pyi",
        match="old($X)",
        rewrite=template.replace("HOLE", "$X"),
        count="all",
    )
    assert ast.dump(ast.parse(result.files["m.pyi"])) == ast.dump(ast.parse(meant)), result.detail


def test_a_match_inside_one_that_is_done_is_still_rewritten():
    result = rewrite("f(f(a), z=1)\n", "f($$$A)", "f($$$A, z=1)", count="all")
    assert result.files["m.py"] == b"f(f(a, z=1), z=1)\n"


def test_within_may_name_the_definition_that_is_matched():
    source = "def f(a):\n    pass\ndef g(a):\n    pass\n"
    result = rewrite(source, "def $N($$$P):\n    $$$B", "def $N($$$P, b):\n    $$$B", within="g")
    assert result.files["m.py"].decode() == source.replace("g(a", "g(a, b")
