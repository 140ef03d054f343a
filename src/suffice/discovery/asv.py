"""The benchmarks that ASV would find, by its own rules, read from outlines."""

import re
from collections.abc import Iterator
from posixpath import basename, dirname, join
from typing import Any

import msgspec

from suffice.discovery.codebase import Codebase, End
from suffice.discovery.modules import folders_above
from suffice.discovery.targets import Discovery, Runnable
from suffice.source.outline import Trait
from suffice.system.errors import UsageError
from suffice.system.git import Snapshot
from suffice.system.inputs import to_text

CONFIGURATIONS = ("asv.conf.json", "asv.conf.jsonc")
_BENCHMARK = re.compile(
    r"((Time|Timeraw|Mem|PeakMem|Track)[A-Z_]|(time|timeraw|mem|peakmem|track)_)."
)
_SETTINGS = re.compile(
    r"(?i:setup|teardown)$|(setup_cache|params|param_names|skip_params|timeout|timer|version|env"
    r"|number|repeat|rounds|processes|warmup_time|sample_time|min_run_count|unit)$"
)
_COMMENT = re.compile(r'("(?:\\.|[^"\\])*")|//[^\n]*|/\*.*?\*/', re.DOTALL)


def find_configuration(snapshot: Snapshot, prefix: str) -> str:
    """The one nearest to the project's root."""
    paths = [p for p in snapshot.files if p.startswith(prefix) and basename(p) in CONFIGURATIONS]
    if not paths:
        raise UsageError("the project has no asv.conf.json", "Make one with `asv quickstart`.")
    return min(paths, key=lambda path: (path.count("/"), path))


def read_configuration(snapshot: Snapshot, configuration: str) -> dict[str, Any]:
    """ASV allows comments and trailing commas."""
    text = to_text(snapshot.read([configuration])[configuration], configuration)
    text = _COMMENT.sub(lambda match: match[1] or "", text)
    text = re.sub(r'("(?:\\.|[^"\\])*")|,(?=\s*[]}])', lambda match: match[1] or "", text)
    try:
        settings = msgspec.json.decode(text, type=dict[str, Any])
        msgspec.convert(settings.setdefault("benchmark_dir", "benchmarks"), str)
    except (msgspec.MsgspecError, RecursionError) as error:
        raise UsageError(f"{configuration} cannot be read: {error}", "Correct the file.") from None
    return settings


def discover_benchmarks(code: Codebase, both: Codebase, folder: str) -> Discovery:
    """Lists the benchmarks in `code`, and what they need in `both`, which has the base too."""
    found, modules = Discovery(), code.modules
    for path in modules.below(join(folder, "")):
        if all(modules.is_package(up) for up in folders_above(path) if len(up) > len(folder)):
            found.files.append(path)
            if error := code.outlines[path].error:
                found.report(path, f"it cannot be parsed: {error}")
            for definition in code.outlines[path].definitions:
                if "globals()" in definition.effects or (
                    definition.kind == "statement" and "setattr" in definition.attributes.split()
                ):
                    found.report(path, "this statement may add benchmarks", definition.line)
            module = modules.dotted(path, dirname(folder)).split(".")[1:]
            found.targets += _benchmarks(code, both, path, module)
    found.targets = list({target.id: target for target in found.targets}.values())
    return found


def _benchmarks(code: Codebase, both: Codebase, path: str, module: list[str]) -> Iterator[Runnable]:
    settings = filter(_SETTINGS.match, both.names(path))
    context = (
        f"{path}::<import>",
        *(key for name in settings for key in both.resolve(path, name).via),
    )
    for name in code.names(path):
        for end in [] if name[0] == "_" else code.follow(path, name)[-1:]:
            members, via = code.members(end), both.resolve(path, name).via
            last = [d for member in members.values() for d in code.definitions(member)[-1:]]
            if any(chain.endswith("abstractmethod") for d in last for chain in d.decorators):
                continue
            own = end.name.rpartition(".")[2]
            for attribute, member in (members or {name: end}).items():
                function = [member, *code.follow(member.path, member.name)][-1] if members else end
                label = _label(code, member) or _label(code, function)
                if _BENCHMARK.match((label or attribute).rpartition(".")[2]) and _runs(
                    code, function
                ):
                    id = label or ".".join([*module, own, *[attribute] * bool(members)])
                    needs = (*via, end.key, member.key)
                    yield Runnable(id, path, function.key, needs, context, "asv")


def _label(code: Codebase, end: End) -> str | None:
    """The name given by `function.benchmark_name = "..."`."""
    wanted = f"{end.name.rpartition('.')[2]}.benchmark_name"
    owner = end.name.rpartition(".")[0]
    for definition in code.outlines[end.path].definitions if end.path in code.outlines else ():
        if len(definition.options) == 2 and definition.kind == "statement":
            target, label = definition.options
            if target == f"{end.name}.benchmark_name" or (
                target == wanted and definition.name.startswith(owner)
            ):
                return label
    return None


def _runs(code: Codebase, end: End) -> bool:
    return any(
        (
            d.kind == "def"
            or d.traits & Trait.CALLABLE
            or (d.kind == "value" and d.value[:1] and d.value[0][-1] == ")")
        )
        and not any(chain.endswith("skip_benchmark") for chain in d.decorators)
        for d in code.definitions(end)[-1:]
    )
