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
NAMES_A_KIND = re.compile(r"\.task\b|(manifest|head|needs)\.kind\b|kind\.(id|labels)")
SIGN_OF_A_KIND = re.compile(r"(?<!classes, )(manifest|head)\.(tags|columns)\b")
CLASSES = {
    node.name
    for path in (ROOT / "keras_attr/kinds").glob("*/*.py")
    for node in ast.parse(path.read_text("utf-8")).body
    if isinstance(node, ast.ClassDef)
}


def asks_which_kind(node):
    """Whether it tests a kind's class, its name, or a manifest's sign of one."""
    if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "isinstance":
        return bool({getattr(part, "id", "") for part in ast.walk(node.args[1])} & CLASSES)
    if isinstance(node, ast.Compare):
        texts = {part.value for part in ast.walk(node) if isinstance(part, ast.Constant)}
        return bool(texts & NAMES and NAMES_A_KIND.search(ast.unparse(node)))
    is_test = isinstance(node, ast.If | ast.IfExp)
    return is_test and bool(SIGN_OF_A_KIND.search(ast.unparse(node.test)))


def branches(source):
    return [node.lineno for node in ast.walk(ast.parse(source)) if asks_which_kind(node)]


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
