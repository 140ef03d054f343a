"""`suffice prune`: list the stored recordings, and drop those that are not wanted."""

from msgspec import Struct

from suffice.recording.store import Entry
from suffice.system.git import Snapshot
from suffice.system.project import open_project
from suffice.workflows.compare import open_store


class Stored(Struct, frozen=True):
    recordings: list[Entry]
    dropped: int
    bytes: int  # of recordings and caches together


def prune(keep: list[str], everything: bool) -> Stored:
    """For each revision and environment, the recording that a plan would start from stays."""
    project = open_project()
    store, snapshots = open_store(project), [Snapshot(project.top, name) for name in keep]
    kept = entries = store.entries()
    if keep or everything:
        groups: dict[tuple[tuple[str, str], ...], list[Entry]] = {}
        for entry in entries:
            groups.setdefault(tuple(entry.environment.items()), []).append(entry)
        names = {store.nearest(g, s.id, s.files).name for g in groups.values() for s in snapshots}
        kept = [entry for entry in entries if entry.name in names]
        store.keep(kept)
        (project.state() / "cache.sqlite").unlink(missing_ok=True)
    size = sum(file.stat().st_size for file in project.state().iterdir() if file.is_file())
    return Stored(kept, len(entries) - len(kept), size)
