import subprocess
import sys

import certest as ce


def test_importing_the_package_loads_nothing_heavy():
    code = "import certest, sys; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "certest" in loaded.split()
    assert not {"cvxpy", "matplotlib", "numba", "pandas", "scipy", "sklearn"} & set(loaded.split())


def test_every_public_name_loads_and_has_a_docstring():
    assert [name for name in ce.__all__ if not getattr(ce, name).__doc__] == []
