"""A project with a dependency that no recorder sees: SQLite opens an attached file in C."""

import json
import sqlite3
from contextlib import closing

FILES = {
    "suffice.toml": "[checks.coverage]\nenabled = false\n[checks.dependency]\nenabled = false\n",
    "shop.py": """
        TAX = 2

        def total(price):
            return price + TAX

        def is_free(price):
            return price == 0
    """,
    "test_shop.py": """
        import shop

        def test_total():
            assert shop.total(1) == 3

        def test_free():
            assert shop.is_free(0)
    """,
    "test_unseen.py": """
        import sqlite3
        from contextlib import closing

        def ask(name, *statements):
            with closing(sqlite3.connect(":memory:", isolation_level=None)) as db:
                db.execute("attach ? as it", (name + "." + "db",))
                return [db.execute(one).fetchall() for one in statements][0]

        def test_stock():
            assert ask("stock", "select n from it.t") == [(0,)]

        def test_moody():
            assert ask("mood", "select n from it.t", "update it.t set n = 0") == [(0,)]
    """,
    ".gitignore": "__pycache__/\n.pytest_cache/\n",
}
MISSED, FLAKY = "test_unseen.py::test_stock", "test_unseen.py::test_moody"


def store(path, number):
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.executescript(f"drop table if exists t; create table t as select {number} as n")


def start(repo):
    """Commit the green project. The flaky test's file lies outside the repository."""
    repo.write(FILES)
    repo.edit("test_unseen.py", '"mood"', repr(str(repo.path.parent / "mood")))
    store(repo.path / "stock.db", 0)
    store(repo.path.parent / "mood.db", 0)
    return repo.commit()


def plant_miss(repo):
    store(repo.path / "stock.db", 1)


def plant_flake(repo):
    """The test fails on its next run, and passes after that."""
    store(repo.path.parent / "mood.db", 1)


def audit_of(packet):
    return json.loads((packet / "audit.json").read_bytes())["audit"]
