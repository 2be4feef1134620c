"""Finding an engine by name, among the built-in ones and those that installed packages add."""

from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Final

from pgmstore.errors import InvalidQueryError, suggest
from pgmstore.inference.engine import Inference

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

DEFAULT_ENGINE: Final = "compiled"
ENTRY_POINT_GROUP: Final = "pgmstore.engines"

# The module, the class and the revision. A revision is part of every cache key: raise it when answers change.
BUILT_IN: Final = {
    "compiled": ("compiled", "CompiledEngine", 1),
    "elimination": ("elimination", "VariableElimination", 1),
}


@cache
def engine_class(engine: str | type[Inference] | None) -> type[Inference]:
    """The class that `engine=` means."""
    if isinstance(engine, type):
        found = engine
    elif (name := engine or DEFAULT_ENGINE) in BUILT_IN:
        module, class_name, _ = BUILT_IN[name]
        found = getattr(import_module(f"pgmstore.inference.{module}"), class_name)
    else:
        found = _plug_in(name).load()
    if not (isinstance(found, type) and issubclass(found, Inference)):
        raise InvalidQueryError(f"An engine must be a subclass of Inference, and {found!r} is not.")
    return found


@cache
def engine_revision(name: str) -> str:
    """`name/revision`, without loading the engine. A plug-in's revision is its package's version."""
    if name in BUILT_IN:
        return f"{name}/{BUILT_IN[name][2]}"
    package = _plug_in(name).dist
    return f"{name}/{package.version if package else 0}"


def _plug_in(name: str) -> "EntryPoint":
    from importlib.metadata import entry_points

    installed = entry_points(group=ENTRY_POINT_GROUP)
    if name not in installed.names:
        known = [*BUILT_IN, *sorted(installed.names)]
        raise InvalidQueryError(f"There is no engine named {name!r}. {suggest(name, known)}")
    return installed[name]
