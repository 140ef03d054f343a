import pytest
from repos import Repo

from suffice.checks.change import EVERY_LINE, changed_lines, differing, find_base
from suffice.system.git import Snapshot

TEXT = "".join(f"value_{n} = {n}\n" for n in range(10))


@pytest.fixture(autouse=True)
def no_pull_request(monkeypatch):
    monkeypatch.delenv("GITHUB_BASE_REF", raising=False)


@pytest.mark.parametrize("branch", ["main", "stable"])
def test_the_base_is_the_merge_base_with_the_default_branch(tmp_path, branch):
    repo = Repo(tmp_path / "a", branch)
    assert find_base(repo.path, None) is None
    fork = repo.commit()
    assert find_base(repo.path, None) == fork
    repo.commit({"later.py": ""})
    repo.git("clone", "-q", ".", tmp_path / "b")
    for folder in (repo.path, tmp_path / "b"):
        repo.git("-C", folder, "checkout", "-q", "-b", "feature", fork)
        repo.git("-C", folder, "commit", "-q", "--allow-empty", "-m", "work")
        assert find_base(folder, None) == find_base(folder, branch) == fork
    repo.git("clone", "-q", "--depth=1", repo.path.as_uri(), tmp_path / "c")
    repo.git("-C", tmp_path / "c", "remote", "set-head", "origin", "--delete")
    assert find_base(tmp_path / "c", None) is None


def test_changed_lines_follow_renames_and_odd_names(repo):
    repo.commit({"é b.py": TEXT, "old.py": TEXT * 2, "loose.py": TEXT * 3})
    repo.git("mv", "old.py", "new.py")
    repo.write({"new.py": TEXT * 2 + "++ b/x\n", "fresh.py": "a\n"})
    repo.write({"loose.py": None, "moved.py": TEXT * 3})
    repo.edit("é b.py", "= 3\nvalue_4 = 4", "= 30\nvalue_4 = 40")
    base, head = Snapshot(repo.path, "HEAD"), Snapshot(repo.path)
    lines = changed_lines(base, head, differing(base, head))
    assert lines == {"é b.py": {4, 5}, "new.py": {21}, "fresh.py": EVERY_LINE}
