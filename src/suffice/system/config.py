"""The project's configuration: `suffice.toml`, or `[tool.suffice]` in `pyproject.toml`."""

from pathlib import Path

from msgspec import Struct, field


class _Table(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Check(_Table, frozen=True):
    enabled: bool = True
    command: str | None = None
    args: tuple[str, ...] = ()
    timeout: float | None = None


class Edge(_Table, frozen=True):
    """`source` (targets or files, as a pattern) depends on `to` (files, as a pattern)."""

    source: str = field(name="from")
    to: str
    why: str = ""


class Selection(_Table, frozen=True):
    source_roots: tuple[str, ...] = ()
    always_run: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    edges: tuple[Edge, ...] = ()


class Config(_Table, frozen=True):
    checks: dict[str, Check] = {}
    selection: Selection = Selection()

    @property
    def pytest(self) -> Check:
        return self.checks.get("pytest", Check())


def load_config(root: Path, path: Path | None = None) -> Config:
    return Config()
