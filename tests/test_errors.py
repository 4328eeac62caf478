import re

from tooltare import errors


def test_the_tree_in_the_docstring_is_the_real_one():
    drawn, parents = {}, {0: "Exception"}
    for indent, name in re.findall(r"^([│├└─ ]*)(\w+Error)\b", errors.__doc__, re.MULTILINE):
        depth = len(indent) // 4
        drawn[name], parents[depth + 1] = parents[depth], name
    defined = {name: kind for name, kind in vars(errors).items() if name.endswith("Error")}
    assert drawn == {name: kind.__base__.__name__ for name, kind in defined.items()}
