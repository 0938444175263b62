"""Digests for cache keys, including the digest of a plugin's code."""

import ast
import hashlib
import inspect
import json
import sys
from collections.abc import Iterator
from importlib.util import resolve_name
from pathlib import Path
from types import CodeType
from typing import Any


def digest(*parts: Any) -> str:
    """Hash JSON-like values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:20]


def module_digest(name: str) -> str | None:
    """Hash a module's file with all that it imports from its own package, or return None if it has no file.

    Imports are read from the source, so those inside functions count, and nothing has to be imported.
    """
    package = name.partition(".")[0]
    top = sys.modules.get(package)
    if top is None or not hasattr(top, "__path__"):
        file = Path(getattr(top, "__file__", None) or "")
        return digest(hashlib.sha256(file.read_bytes()).hexdigest()) if file.is_file() else None
    roots = [Path(root) for root in top.__path__]
    sources: dict[str, str] = {}
    waiting = [name]
    while waiting:
        module = waiting.pop()
        stems = [root.joinpath(*module.split(".")[1:]) for root in roots]
        files = [f for stem in stems for f in (stem / "__init__.py", stem.with_suffix(".py")) if f.is_file()]
        if module in sources or module.partition(".")[0] != package or not files:
            continue
        source = files[0].read_bytes()
        sources[module] = hashlib.sha256(source).hexdigest()
        waiting += _imports(source, module if files[0].name == "__init__.py" else module.rpartition(".")[0])
    return digest(sources) if sources else None


def _imports(source: bytes, parent: str) -> Iterator[str]:
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), parent)
            yield module
            yield from (f"{module}.{alias.name}" for alias in node.names)


def class_digest(cls: type) -> str:
    """Hash the code of a class and its bases. A class from a notebook has no file, so its bytecode stands in."""
    own = [base for base in cls.__mro__ if base.__module__.partition(".")[0] not in ("builtins", "abc", "cfsdk")]
    return digest([(base.__qualname__, module_digest(base.__module__) or _members(base)) for base in own])


def _members(cls: type) -> Any:
    members = {name: getattr(value, "__func__", getattr(value, "fget", value)) for name, value in vars(cls).items()}
    functions = {name: _bytecode(value.__code__) for name, value in members.items() if inspect.isfunction(value)}
    return functions, plain_values({name: value for name, value in members.items() if not name.startswith("__")})


def _bytecode(code: CodeType) -> Any:
    constants = [_bytecode(c) if isinstance(c, CodeType) else repr(c) for c in code.co_consts]
    return code.co_code.hex(), code.co_names, constants


def plain_values(attributes: dict[str, Any]) -> dict[str, str]:
    """Return those attributes that are plain data, such as settings that an object keeps outside its options."""
    found = {}
    for name, value in attributes.items():
        try:
            found[name] = json.dumps(str(value) if isinstance(value, Path) else value, sort_keys=True)
        except (TypeError, ValueError):
            continue
    return found
