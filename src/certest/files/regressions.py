"""Take a regression's responses, predictors and weights from a table."""

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from certest.common.names import key, listed, select
from certest.files.cell_kinds import counts_rows, is_identifier
from certest.files.delimited import MOST_CELLS
from certest.files.saved_formulas import stored_formula
from certest.files.table_reader import Table

MOST_LEVELS = 1000
_FORMULA_SHAPE = 'A formula has one ~, with columns to its left, and no |: "y ~ x + log(z)".'
_PATSY_QUOTES = re.compile(r"""(?<![\w.])Q\(\s*(["'])(.*?)\1\s*\)""")
DROP_ADVICE = "To leave out such rows, pass --drop-missing."


@dataclass(frozen=True, eq=False)
class Regression:
    """Complete rows only, indexed by line or by label. `notes` say what was left out.

    `encoding` says how X follows from a table: the `levels` of each column that it uses, which are
    None for numbers, the stored `formula` if there is one, and whether there is an `intercept`.
    """

    X: pd.DataFrame
    y: pd.DataFrame
    weights: "pd.Series[float] | None"
    intercept: bool
    dropped_lines: list[int]
    notes: list[str]
    encoding: dict[str, Any]
    groups: "pd.Series[str] | None" = None


def read_regression(
    path: str | Path,
    responses: Sequence[str] = (),
    predictors: Sequence[str] = (),
    *,
    formula: str | None = None,
    ignore: Sequence[str] = (),
    categories: Sequence[str] = (),
    weights: str | None = None,
    label: str | None = None,
    groups: str | None = None,
    intercept: bool = True,
    drop_missing: bool = False,
    sheet: str | None = None,
    header: bool | None = None,
    skip_lines: str | None = None,
) -> Regression:
    """Read `responses` and `predictors`, by default all other columns; or else a `formula`.

    A column of text, or one of `categories`, becomes an indicator for each level but the first.
    """
    if bool(formula) == bool(responses) or (formula and predictors):
        raise ValueError("Give --response, with or without --predictors, or else a --formula.")
    formula = formula and _PATSY_QUOTES.sub(r"`\2`", formula)
    wanted = [*responses, *predictors, *re.findall("`([^`]*)`", formula or "")]
    table = Table(path, sheet, header, skip_lines=skip_lines, wanted=wanted)
    table.refuse_totals()

    def find(patterns: Sequence[str | None]) -> list[str]:
        return select(filter(None, patterns), table.names, str(path), "column")

    ys, levels, weight, labels = find(responses), find(categories), find([weights]), find([label])
    group = find([groups])
    xs, wants_the_rest, notes = find(predictors), not predictors, list(table.notes)
    if formula:
        formula, ys, xs, wants_the_rest = _with_quoted_names(table, formula)
    elif both := [name for name in xs if name in ys]:
        raise ValueError(f"{listed(both)} cannot be both a response and a predictor.")
    taken = {"", *find(ignore), *ys, *weight, *labels, *(name for name in group if name not in xs)}
    if wants_the_rest:
        rest = [name for name in table.names if name not in taken and name not in xs]
        usable, remarks = _usable(table, rest, levels)
        xs, notes = xs + usable, notes + remarks
    elif not formula:
        xs = [name for name in xs if name not in taken]

    columns: dict[str, pd.Series[Any]] = {name: table.numbers(name) for name in ys + weight}
    columns |= {name: _predictor(table, name, name in levels) for name in xs}
    if not drop_missing:
        table.require_filled([*columns, *group], DROP_ADVICE)
    data = pd.DataFrame(columns).dropna()
    if group:
        data = data[table.text(group[0]).notna().loc[data.index]]
    if data.empty:
        raise ValueError(f"Every row of {path} has a missing value. Leave out the emptiest column.")
    if weight and (negative := data[weight[0]] < 0).any():
        raise ValueError(f"{table.cell(negative.idxmax(), weight[0])} is a negative weight.")
    for name in data.select_dtypes("category"):
        data[name] = data[name].cat.remove_unused_categories()
    known_levels: dict[str, Any] = dict.fromkeys(xs)
    known_levels |= {
        name: list(data[name].cat.categories) for name in data.select_dtypes("category").columns
    }
    stored = None
    if formula:
        X, y, intercept, stored = _evaluated(table, formula, data[ys + xs], intercept)
    else:
        X, y = indicators(data[xs], intercept), data[ys]
    if intercept and "intercept" in X.columns:
        raise ValueError("A column is named 'intercept'. Use --ignore on it, or --no-intercept.")

    index = data.index
    if labels:
        index = pd.Index(table.text(labels[0]).loc[index].fillna(""), name=labels[0])
    return Regression(
        X.set_axis(index),
        y.set_axis(index),
        data[weight[0]].set_axis(index) if weight else None,
        intercept,
        table.lines.difference(data.index).tolist(),
        notes,
        {"levels": known_levels, "formula": stored, "intercept": intercept},
        table.text(group[0]).loc[data.index].set_axis(index).rename(group[0]) if group else None,
    )


def _usable(table: Table, names: list[str], levels: list[str]) -> tuple[list[str], list[str]]:
    """Those of `names` that serve as predictors unasked, and notes on the others."""
    idle = [name for name in names if name not in levels and _is_empty_or_unique(table, name)]
    numbers = {
        name: table.numbers(name).to_numpy()
        for name in names
        if name not in levels + idle and table.is_numeric(name)
    }
    identifiers = [name for name, values in numbers.items() if is_identifier(name, values)]
    usable, notes = [name for name in names if name not in idle + identifiers], []
    if idle:
        notes.append(f"Left out, as empty or as text that never repeats: {listed(idle)}.")
    if identifiers:
        notes.append(
            f"Left out, as an identifier: {listed(identifiers)}. To use it, pass it to "
            "--predictors or --category."
        )
    first = table.names[0]
    if len(usable) > 1 and first in usable and first in numbers and counts_rows(numbers[first]):
        notes.append(f"The predictor {first!r} counts the rows. To leave it out, use --ignore.")
    return usable, notes


def _is_empty_or_unique(table: Table, name: str) -> bool:
    """Whether a column is empty, or holds names or remarks, which no category could."""
    if table.is_numeric(name):
        return bool(table.numbers(name).isna().all())
    return table.text(name).dropna().is_unique


def _predictor(table: Table, name: str, is_category: bool) -> "pd.Series[Any]":
    if table.is_numeric(name) and not is_category:
        return table.numbers(name)
    cells = table.text(name)
    counts = cells.value_counts()
    if len(counts) > min(MOST_LEVELS, MOST_CELLS // len(cells)):
        raise ValueError(
            f"Column {name!r} has {len(counts):,} different texts, too many for a category. "
            "Leave it out with --ignore."
        )
    spellings: dict[str, str] = {}
    for level in () if is_category else counts.index:
        if (usual := spellings.setdefault(key(level).rstrip("."), level)) != level:
            raise ValueError(
                f"{table.cell((cells == level).idxmax(), name)} is {level!r}, but elsewhere "
                f"{usual!r}. Spell them alike, or pass the column to --category if they differ."
            )
    levels = pd.Series(sorted(counts.index))
    order = pd.to_numeric(levels, errors="coerce").sort_values(kind="stable").index
    return cells.astype(pd.CategoricalDtype(levels[order].tolist()))


def indicators(data: pd.DataFrame, intercept: bool) -> pd.DataFrame:
    """Named as in a formula. Without an intercept, the first category keeps all its levels."""
    columns, has_constant = {}, intercept
    for name, cells in data.items():
        if not isinstance(cells.dtype, pd.CategoricalDtype):
            columns[name] = cells
            continue
        for level in cells.cat.categories[int(has_constant) :]:
            columns[f"{name}[{'T.' * has_constant}{level}]"] = (cells == level).astype(float)
        has_constant = True
    return pd.DataFrame(columns, data.index)


def _with_quoted_names(table: Table, formula: str) -> tuple[str, list[str], list[str], bool]:
    """The formula with quoted column names, those on either side, and whether it has a dot."""
    if formula.count("~") != 1:
        raise ValueError(_FORMULA_SHAPE)
    names = sorted(filter(None, table.names), key=len, reverse=True)
    bare = "|".join(re.escape(name) for name in names if re.match(r"[^\W\d]", name)) or "(?!)"
    token = rf"""'[^']*'|"[^"]*"|`([^`]*)`|(?<![\w.])({bare})(?![\w.(]|\s*=[^=])"""
    sides: list[list[str]] = []

    def quoted(match: re.Match[str]) -> str:
        if not (name := match[1] or match[2]):
            return match[0]
        sides[-1].append(table.find(name))
        return f"`{sides[-1][-1]}`"

    parts = []
    for side in formula.split("~"):
        sides.append([])
        parts.append(re.sub(token, quoted, side, flags=re.IGNORECASE))
    left, right = (list(dict.fromkeys(side)) for side in sides)
    has_dot = re.search(r"(?<![\w.])\.(?![\w.])", re.sub("`[^`]*`", "x", parts[1])) is not None
    formula = f"{_left_side(parts[0])}~{parts[1]}"
    return formula, left, [name for name in right if name not in left], has_dot


def _left_side(text: str) -> str:
    """Keep a list of responses, such as `y + log(z)`, and mark anything else as arithmetic.

    formulaic would read `y - z` as y without z, and `y / z` as the two responses y and y:z.
    """

    def lists_responses(node: ast.expr) -> bool:
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
            return lists_responses(node.left) and lists_responses(node.right)
        return isinstance(node, ast.Name | ast.Call | ast.Set)

    # A power is ^ in R; the first branch passes over quoted names.
    text = re.sub(r"(`[^`]*`)|\^", lambda match: match[1] or "**", text).strip()
    try:
        tree = ast.parse(re.sub("`[^`]*`", "x", text), mode="eval")
    except SyntaxError:
        raise ValueError(_FORMULA_SHAPE) from None
    return text if lists_responses(tree.body) else f"I({text})"


def _evaluated(
    table: Table, formula: str, data: pd.DataFrame, intercept: bool
) -> tuple[pd.DataFrame, pd.DataFrame, bool, dict[str, Any]]:
    from formulaic import model_matrix  # slow to import
    from formulaic.errors import FormulaicError

    try:
        with np.errstate(all="ignore"):
            whole = formula if intercept else f"{formula} - 1"
            sides: Any = model_matrix(whole, data, na_action="ignore", context={})
    except (FormulaicError, SyntaxError, TypeError) as error:
        reason = str(error).splitlines()[0]
        raise ValueError(
            f"Cannot evaluate the formula: {reason} The columns are {listed(table.names)}."
        ) from None
    if not all(isinstance(getattr(sides, side, None), pd.DataFrame) for side in ("lhs", "rhs")):
        raise ValueError(_FORMULA_SHAPE)
    y, X = (
        pd.DataFrame(
            np.asarray(side, float), data.index, [c.replace("`", "") for c in side.columns]
        )
        for side in (sides.lhs, sides.rhs)
    )
    if both := [name for name in X if name in y]:
        raise ValueError(f"{listed(both)} cannot be both a response and a predictor.")
    require_finite(table, pd.concat([y, X], axis=1))
    intercept = "1" in map(str, sides.rhs.model_spec.terms)
    return X.iloc[:, int(intercept) :], y, intercept, stored_formula(sides.rhs.model_spec)


def require_finite(table: Table, terms: pd.DataFrame) -> None:
    """Name the first line of `table` in which one of a formula's `terms` has no value."""
    for name, values in terms.items():
        if (wrong := ~np.isfinite(values)).any():
            raise ValueError(f"{table.path}, line {wrong.idxmax()}: {name} has no finite value.")
