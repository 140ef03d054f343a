"""Declared requirements, held against the versions that are installed."""

from collections.abc import Iterator

from msgspec import Struct
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from suffice.checks.tools import Bench, Found
from suffice.model.evidence import Finding
from suffice.system.config import DependencyCheck
from suffice.system.errors import UsageError
from suffice.system.inputs import Sources
from suffice.system.requirements import Need, read_needs
from suffice.system.words import counted


class _Installed(Struct):
    markers: dict[str, str]
    packages: dict[str, tuple[str, list[str]] | None]  # its version and its requirements


def judge_needs(check: DependencyCheck, bench: Bench, sources: Sources) -> Found:
    needs = read_needs(bench.project.root, check.args, check.extras, check.groups, sources)
    unnamed = [
        Finding(f"{need.place}: not checked, since it names no package")
        for need in needs
        if need.requirement is None
    ]
    faults = dict(_judge(needs, check, bench))
    unmet = [Finding(fault) for fault in faults.values() if fault]
    note = f"; {len(unnamed):,} not checked" if unnamed else ""
    total = counted(len(faults), "requirement")
    if unmet:
        return Found("FAIL", f"{len(unmet):,} of {total} not met{note}", (*unmet, *unnamed))
    if not faults:
        return Found("SKIPPED", f"no requirement is declared{note}", tuple(unnamed))
    return Found("PASS", f"{total} met{note}", tuple(unnamed))


def _judge(needs: list[Need], check: DependencyCheck, bench: Bench) -> Iterator[tuple[str, str]]:
    """Each requirement that applies, with its fault if any; then those that its extras bring."""
    seen = set[str]()
    while named := [(need, need.requirement) for need in needs if need.requirement]:
        names = sorted({canonicalize_name(wanted.name) for _, wanted in named})
        installed, needs = bench.ask("installed", names, _Installed, check), []
        for need, wanted in named:
            name = canonicalize_name(wanted.name)
            package, key = installed.packages[name], f"{name}{sorted(wanted.extras)}"
            key += str(wanted.specifier)
            if key in seen or (need.constraint and not package):
                continue
            if not _applies(wanted, installed.markers, "", need.place):
                continue
            seen.add(key)
            fault = _fault(wanted, package[0] if package else None)
            if fault or not (need.constraint or name == "python"):
                yield key, fault and f"{need.place}: {fault}"
            if package and wanted.extras and not need.constraint:
                needs += _brought(wanted, package[1], installed.markers, need.place)


def _fault(wanted: Requirement, version: str | None) -> str:
    if version is None:
        return f"{wanted.name} is not installed"
    try:
        fits = not wanted.specifier or wanted.specifier.contains(Version(version), prereleases=True)
    except InvalidVersion:
        fits = str(wanted.specifier) == f"==={version}"
    return "" if fits else f"{wanted.name} {version} is installed, not {wanted.specifier}"


def _brought(
    wanted: Requirement, requires: list[str], markers: dict[str, str], place: str
) -> Iterator[Need]:
    for text in requires:
        try:
            inner = Requirement(text)
        except ValueError:
            yield Need(f"{place}, in the metadata of {wanted.name}", None)
            continue
        extra = next((e for e in sorted(wanted.extras) if _applies(inner, markers, e, place)), None)
        if extra and not _applies(inner, markers, "", place):
            inner.marker = None
            yield Need(f"{place}, for {wanted.name}[{extra}]", inner)


def _applies(wanted: Requirement, markers: dict[str, str], extra: str, place: str) -> bool:
    try:
        return not wanted.marker or wanted.marker.evaluate({**markers, "extra": extra})
    except (ValueError, KeyError) as error:
        raise UsageError(f"{place}: the marker cannot be judged: {error}") from None
