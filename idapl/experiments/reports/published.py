"""The papers' figures, and when they may stand beside ours."""

import functools
from collections.abc import Container
from pathlib import Path
from typing import Any

import yaml

from idapl.experiments.reports.tables import ZERO_SHOT, Row, Table


def published_scores(table: Table, row: Row) -> dict[str, float | None]:
    """By column, if the row has the paper's settings and split. None is an unreadable figure."""
    paper = _papers().get(table.protocol, {})
    entry = paper.get("rows", {}).get("ZeroshotCLIP" if row.label == ZERO_SHOT else row.label, {})
    tested = row.conditions is not None and row.conditions.split == "test"
    if not tested or row.settings != entry.get("when", {}) or table.dataset not in entry:
        return {}
    figures = zip(paper["columns"], entry[table.dataset], strict=True)
    return {column: figure for column, figure in figures if column not in row.unofficial}


def published_parameters(methods: Container[str]) -> dict[str, str]:
    """The parameter counts that the IDAPL paper prints for these methods."""
    return {name: count for name, count in _papers()["parameters"].items() if name in methods}


@functools.cache
def _papers() -> dict[str, Any]:
    return yaml.safe_load(Path(__file__).with_name("published.yaml").read_text(encoding="utf-8"))
