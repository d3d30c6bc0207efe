"""`pvcap.db` loads only what is asked of it."""

import pkgutil
import subprocess
import sys

import pvcap.db


def modules_after(code):
    program = f"import sys; {code}; print(*sys.modules)"
    return subprocess.check_output([sys.executable, "-c", program], text=True).split()


def test_reading_a_store_loads_no_reader(db):
    modules = modules_after(f"from pvcap.db import open_store; open_store({str(db.path)!r})[0]")
    assert "pvcap.db.store" in modules
    assert [name for name in modules if name.startswith(("pvcap.io", "zarr"))] == []


def test_zarr_is_imported_only_on_use():
    assert "zarr" not in modules_after("from pvcap.db import build_database, export")


def test_no_submodule_hides_a_public_name():
    submodules = {module.name for module in pkgutil.iter_modules(pvcap.db.__path__)}
    assert not submodules & set(pvcap.db.__all__)
    assert all(callable(getattr(pvcap.db, name)) for name in pvcap.db.__all__)
    assert set(pvcap.db.__all__) <= set(dir(pvcap.db))
    assert not hasattr(pvcap.db, "nothing")
