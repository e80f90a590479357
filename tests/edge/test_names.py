import ast
from collections import Counter

from tests.support.manual import ROOT


def test_each_class_name_is_defined_once():
    sources = [*ROOT.glob("edge/**/*.py"), *ROOT.glob("trainer/**/*.py")]
    nodes = [node for source in sources for node in ast.parse(source.read_text()).body]
    names = Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))
    assert len(names) > 100
    assert [name for name, count in names.items() if count > 1 and not name.startswith("_")] == []
