import pytest

from suffice.checks.policy import weakenings
from suffice.system.config import BUILT_IN, load_config, parse_config
from suffice.system.errors import UsageError
from suffice.workflows.init import init_project

FULL = """\
[checks.pytest]
command = "uv run pytest"
[checks.coverage]
threshold = 90
[checks.types]
command = "mypy src"  # café
[evaluation]
review_on = ["coverage", "removed-tests"]
[[selection.edges]]
from = "tests/*"
to = "schema.sql"
"""


def parse(text):
    return parse_config(text.encode(), "suffice.toml")


@pytest.mark.parametrize(
    "data", [FULL.encode(), FULL.encode("utf-8-sig"), FULL.replace("\n", "\r\n").encode()]
)
def test_a_file_reads_the_same_however_it_was_saved(data):
    config = parse_config(data, "suffice.toml")
    assert (config.pytest.command, config.coverage.threshold) == ("uv run pytest", 90)
    assert (config.checks["types"].required, config.coverage.required) == (True, False)
    assert config.selection.edges[0].source == "tests/*"


def test_pyproject_holds_the_same_tables(tmp_path):
    text = FULL.replace("\n[[", "\n{{").replace("\n[", "\n[tool.suffice.")
    text = "[tool.suffice." + text[1:].replace("{{", "[[tool.suffice.")
    (tmp_path / "pyproject.toml").write_text(text, encoding="utf-8")
    assert load_config(tmp_path) == parse(FULL)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"[checks.coverage]\nthreshhold = 1", "`checks.coverage.threshhold`; the nearest is `thr"),
        (b"[evalution]", "unknown key `evalution`; the nearest is `evaluation`"),
        (b"[[selection.edges]]\nform = 'a'", "`selection.edges[0].form`; the nearest is `from`"),
        (b"[checks.coverge]\nthreshold = 1", "the nearest built-in check is `coverage`"),
        (b"[checks.types]\ncomand = 'x'", "the nearest is `command`"),
        (b"[checks.coverage]\nthreshold = '80'", "`checks.coverage.threshold`: expected `float`"),
        (b"[checks.coverage]\nthreshold = 180", "<= 100"),
        (b"[checks.coverage]\nthreshold = nan", "`checks.coverage.threshold`"),
        (b"[checks.pytest]\nenabled = 'false'", "`checks.pytest.enabled`: expected `bool`"),
        (b"[checks.pytest]\nargs = '-q'", "`checks.pytest.args`: expected `array`"),
        (b"[checks]\npytest = true", "`checks.pytest`: expected a table"),
        (b"[checks.x]\ncommand = 'true && false'", "no shell runs it"),
        (b"[checks.x]\ncommand = 'a \"b'", "No closing quotation"),
        (b"[checks.'../x']\ncommand = 'a'", "cannot name a check"),
        (b"[checks.plan-audit]\ncommand = 'a'", "cannot name a check"),
        (b"[[selection.edges]]\nto = 'a'", "the key `selection.edges[0].from` is missing"),
        (b"[evaluation]\nreview_on = ['covrage']", "the nearest is `coverage`"),
        (b"[checks.pytest\n", "line 1"),
        (b"a = " + b"[" * 5000, "nested"),
        (FULL.encode("utf-16"), "line 1: not UTF-8"),
        (FULL.encode("cp1252"), "line 6: not UTF-8"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_mistake_is_named(data, message):
    with pytest.raises(UsageError) as caught:
        parse_config(data, "suffice.toml")
    assert str(caught.value).startswith("suffice.toml")
    assert message in str(caught.value)
    assert "\n" not in str(caught.value)


def is_weaker(old, new):
    def resolved(text):
        config = parse(text)
        checks = {name: kind() for name, kind in BUILT_IN.items()} | config.checks
        return config, {name: check for name, check in checks.items() if check.enabled}

    return any(weakenings(*resolved(old), *resolved(new)))


@pytest.mark.parametrize(
    ("strong", "weak"),
    [
        ("", "checks.ruff.enabled = false"),
        ("", "checks.pytest.required = false"),
        ("", "checks.pytest.retries = 1"),
        ("checks.coverage.threshold = 80", "checks.coverage.threshold = 79.9"),
        ("", "selection.exclude = ['src/*']"),
        ("checks.coverage.changed_threshold = 1", ""),
        ("checks.coverage.branch = true", ""),
        ("checks.dependency.extras = ['a']", ""),
        ("checks.types.command = 'mypy'", ""),
        ("evaluation.review_on = ['coverage']", ""),
        ("selection.always_run = ['tests/a.py']", ""),
        ("selection.edges = [{from = 'a', to = 'b'}]", ""),
    ],
)
def test_weakening_has_a_direction(strong, weak):
    assert is_weaker(strong, weak)
    assert not is_weaker(weak, strong)


def test_any_other_command_is_weaker_but_a_quieter_one_is_not():
    assert is_weaker("checks.t.command = 'mypy'", "checks.t.command = 'true'")
    assert is_weaker("", "checks.pytest.args = ['-k', 'easy']")
    assert not is_weaker("", "checks.pytest = {args = ['-q'], timeout = 5, description = 'x'}")


def test_init_writes_once(repo):
    file, _ = init_project(repo.path)
    assert load_config(repo.path).coverage == parse("").coverage
    file.write_text("# mine")
    with pytest.raises(UsageError, match="already"):
        init_project(repo.path)
    assert file.read_text() == "# mine"


def test_init_carries_over_the_settings_of_other_tools(repo):
    repo.write(
        {
            ".diffseal.toml": """
                [checks.pytest]
                description = 'Say "é" \\ twice'
                [checks.coverage]
                threshold = 72.5
                args = ["-q", "--cov=shop"]
                [evaluation]
                review_on = ["coverage"]
                [repository]
                base_revision = "main"
                """,
            "diffcone.toml": """
                [[edges]]
                from = "tests/test_a.py::*"
                to = "data/*.csv"
                why = "read by C code"
                [[always_run]]
                targets = ["tests/test_clock.py"]
                why = "time"
                [index]
                exclude = ["vendor/*"]
                """,
        }
    )
    init_project(repo.path)
    config = load_config(repo.path)
    assert config.pytest.description == 'Say "é" \\ twice'
    assert (config.coverage.threshold, config.coverage.args) == (72.5, ("shop",))
    assert config.checks["ruff"].required
    assert config.evaluation.review_on == ("coverage",)
    assert config.repository.base_revision == "main"
    assert config.selection.always_run == ("tests/test_clock.py",)
    assert config.selection.exclude == ("vendor/*",)
    assert config.selection.edges[0].to == "data/*.csv"
