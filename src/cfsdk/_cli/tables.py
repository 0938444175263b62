"""Results as tables on stdout."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table


def _print(headers: Sequence[str], rows: Iterable[Sequence[str]], numbers: bool = False) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False)
    for index, header in enumerate(headers):
        table.add_column(header, justify="right" if numbers and index else "left", overflow="fold")
    for row in rows:
        table.add_row(*row)
    Console(markup=False, highlight=False, emoji=False).print(table)


def print_metrics(columns: Mapping[str, Mapping[str, Any]]) -> None:
    """Print each evaluator's score and splits, with a column for each model."""
    results = list(columns.values())
    rows = []
    for name, first in results[0].items():
        rows.append([name, str(first["n"]), *(f"{result[name]['score']:.1f}" for result in results)])
        for split, part in first["splits"].items():
            rows.append([f"  {split}", str(part["n"]), *(f"{r[name]['splits'][split]['score']:.1f}" for r in results)])
    if rows:
        _print(["% correct", "n", *columns], rows, numbers=True)


def print_plugins(described: Sequence[Mapping[str, Any]], with_options: bool) -> None:
    if not with_options:
        _print(["role", "name", "what it does"], ([p["role"], p["name"], p["summary"]] for p in described))
        return
    for plugin in described:
        print(f"{plugin['role']} {plugin['name']}: {plugin['summary']}")
        rows = [
            [name, json.dumps(option["default"]) if "default" in option else "required", option["help"]]
            for name, option in plugin["options"].items()
        ]
        if rows:
            _print(["option", "default", "meaning"], rows)
