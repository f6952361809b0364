import pytest
from check_op_names import offences


@pytest.mark.parametrize(
    ("path", "code"),
    [
        ("decomp/a.cpp", 'if (op.family() == "clone") return;'),
        ("decomp/a.cpp", 'const auto name = op.signature.base;\nif (name != "view") return;'),
        ("decomp/a.cpp", "if (llvm::is_contained(kViews, op.signature.base)) return;"),
        ("decomp/a.cpp", 'return op.signature.position_of("train");'),
        ("runtime/a.cpp", 'return name.ends_with("_scatter");'),
        ("io/a.cpp", 'return node.op->name().starts_with("aten.");'),
        ("conform/check/a.cpp", 'return "sum" == call.op.family();'),
    ],
)
def test_a_comparison_of_names_is_found(path, code):
    assert offences(path, code)


def test_naming_a_definition_or_printing_a_name_is_allowed():
    assert offences("decomp/a.cpp", 'if (&op == &aten().clone) fail("{} is a copy", op.name());') == []
