"""Code outside `keras_attr/kinds` asks a kind, and not which kind it has."""

import ast
import re

from keras_attr.kinds import KINDS
from tests.support import ROOT

MOST_BRANCHES = 5
PACKAGES = ("keras_attr", "input_pipelines", "train")
# Earlier formats stored no kind, so their reader must tell it from other fields.
EXEMPT = ("keras_attr/kinds/", "keras_attr/store/older_formats.py")
NAMES = {name for kind in KINDS.values() for name in (kind.id, kind.task)} | {"da"}
CLASSES = {
    node.name
    for path in (ROOT / "keras_attr/kinds").glob("*/*.py")
    for node in ast.parse(path.read_text("utf-8")).body
    if isinstance(node, ast.ClassDef)
}


def branches(source):
    """The lines that test a kind's class, its name, or a manifest's sign of one."""
    for node in ast.walk(ast.parse(source)):
        words = {getattr(n, "id", None) or getattr(n, "attr", None) for n in ast.walk(node)}
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "isinstance":
            if words & CLASSES:
                yield node.lineno
        elif isinstance(node, ast.Compare):
            texts = {n.value for n in ast.walk(node) if isinstance(n, ast.Constant)}
            if texts & NAMES and re.search(
                r"\.task\b|(manifest|head|needs)\.kind\b|kind\.(id|labels)", ast.unparse(node)
            ):
                yield node.lineno
        elif isinstance(node, ast.If | ast.IfExp):
            if (
                re.search(r"(manifest|head)\.(tags|columns)\b", ast.unparse(node.test))
                and "column_texts" not in words
            ):
                yield node.lineno


def test_the_check_sees_each_way_to_ask():
    source = (
        "isinstance(h, Tags)\nmanifest.kind == 'defects'\nx if manifest.tags else y\nkind.top_k"
    )
    assert sorted(branches(source)) == [1, 2, 3]


def test_hardly_any_code_asks_which_kind_a_model_is():
    paths = [path.relative_to(ROOT) for name in PACKAGES for path in (ROOT / name).rglob("*.py")]
    found = [
        f"{path}:{line}"
        for path in paths
        if not path.as_posix().startswith(EXEMPT)
        for line in branches((ROOT / path).read_text("utf-8"))
    ]
    assert len(found) <= MOST_BRANCHES, found
