import hashlib
from importlib.resources import files


def test_released_migration_is_unchanged():
    content = files("exerciser.migrations").joinpath("0001_initial.py").read_bytes()
    expected = "803ae88c29a8fa3e181824c20b55b233e672921c6949b370f4803f9f70568cae"
    assert hashlib.sha256(content).hexdigest() == expected
