"""The papers' figures, and when they may stand beside ours."""

import functools
from collections.abc import Container
from pathlib import Path
from typing import Any

import yaml

from idapl.experiments.protocols import PROTOCOLS
from idapl.experiments.reports.tables import ZERO_SHOT, Row, Table


def published_scores(table: Table, row: Row) -> dict[str, float | None]:
    """As `paper_scores`, but only if the row has the paper's settings."""
    when = _entry(table, row).get("when", {})
    departs = any(when.get(key) != value for key, value in row.settings.items())
    return {} if departs or unmet_conditions(table, row) else paper_scores(table, row)


def paper_scores(table: Table, row: Row) -> dict[str, float | None]:
    """By column, if the row was tested on the paper's split. None is an unreadable figure."""
    printed = _entry(table, row).get(table.source or table.dataset)
    if not printed or row.conditions is None or row.conditions.split != "test":
        return {}
    figures = dict(zip(_paper(table)["columns"], printed, strict=True))
    if table.source:
        figures = {"all": figures[table.dataset]} if table.dataset in figures else {}
    return {column: figure for column, figure in figures.items() if column not in row.unofficial}


def unmet_conditions(table: Table, row: Row) -> dict[str, Any]:
    """The paper's changes to the method's recipe that the row lacks."""
    runs = [run for part in row.parts or [row] for run in part.runs]
    when = _entry(table, row).get("when", {})
    return {k: value for k, value in when.items() if any(r.changes.get(k) != value for r in runs)}


def published_parameters(methods: Container[str]) -> dict[str, str]:
    """The parameter counts that the IDAPL paper prints for these methods."""
    return {name: count for name, count in _papers()["parameters"].items() if name in methods}


def _entry(table: Table, row: Row) -> dict[str, Any]:
    label = "ZeroshotCLIP" if row.label == ZERO_SHOT else row.label
    return _paper(table).get("rows", {}).get(label, {})


def _paper(table: Table) -> dict[str, Any]:
    protocol = PROTOCOLS.get(table.protocol)
    return _papers().get((protocol and protocol.table_of) or table.protocol, {})


@functools.cache
def _papers() -> dict[str, Any]:
    return yaml.safe_load(Path(__file__).with_name("published.yaml").read_text(encoding="utf-8"))
