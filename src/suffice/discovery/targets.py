"""What discovery finds, for any runner."""

from msgspec import Struct, field


class Runnable(Struct, array_like=True, gc=False):
    """A target, with the keys of the definitions that its runner starts from."""

    id: str
    path: str
    entry: str
    needs: tuple[str, ...] = ()  # fixtures, setup and the like
    context: tuple[str, ...] = ()  # the same, shared with its neighbours
    runner: str = "pytest"


class Discovery(Struct):
    targets: list[Runnable] = field(default_factory=list)
    files: list[str] = field(default_factory=list)  # those that pytest collects
    plugins: list[str] = field(default_factory=list)  # conftests and plugin modules
    doubts: dict[str, str] = field(default_factory=dict)  # per file, why it may hold fewer
    declared: list[str] = field(default_factory=list)  # the modules of all entry points
    conventions: bool = False  # a framework loads modules that no code names, as Django does
    unseen: dict[str, list[str]] = field(default_factory=dict)  # per file, why it may hold more

    def report(self, path: str, cause: str, line: int = 0) -> None:
        causes = self.unseen.setdefault(path, [])
        if (sentence := f"{path}{f':{line}' if line else ''}: {cause}") not in causes:
            causes.append(sentence)

    @property
    def incomplete(self) -> tuple[str, ...]:
        return tuple(cause for causes in self.unseen.values() for cause in causes)
