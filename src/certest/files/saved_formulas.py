"""A formula's right-hand side as a file holds it, and its evaluation on new rows.

formulaic evaluates terms as Python. A saved model may come from anyone, so its terms are limited
to arithmetic on columns and to a list of functions, which is checked before each evaluation.
"""

import ast
import warnings
from copy import deepcopy
from typing import Any

import numpy as np
import pandas as pd

_FUNCTIONS = {
    *("I", "log", "log2", "log10", "exp", "exp2", "exp10", "center", "scale", "standardize"),
    *("poly", "bs", "cc", "cr", "cs", "C", "Treatment", "Poly", "Sum", "Helmert", "Diff"),
    *(f"contr.{name}" for name in ("treatment", "sum", "helmert", "diff", "poly", "SAS")),
    *(f"np.{name}" for name, value in vars(np).items() if isinstance(value, np.ufunc)),
    *("np.where", "np.clip", "np.round", "np.pi", "np.e"),
}
_SYNTAX = (ast.BinOp, ast.UnaryOp, ast.Compare, ast.List, ast.Tuple, ast.keyword)
_OPERATORS = (ast.operator, ast.unaryop, ast.cmpop, ast.Load)


def stored_formula(spec: Any) -> dict[str, Any]:
    """The terms of formulaic's `spec`, with what it learnt from the data: knots, means, levels."""
    return {
        "terms": [[(f.expr, f.eval_method.value) for f in term.factors] for term in spec.terms],
        "state": dict(spec.transform_state),
        "levels": {
            factor: list(state["categories"])
            for factor, (_, state) in spec.encoder_state.items()
            if "categories" in state
        },
    }


def require_safe(formula: dict[str, Any], columns: list[str]) -> None:
    """Raise unless each term is arithmetic on `columns`, with functions from the list."""
    from formulaic.utils.code import sanitize_variable_names

    for text, method in (factor for term in formula["terms"] for factor in term):
        if method == "lookup":
            continue
        aliases: dict[str, str] = {}
        try:
            tree = ast.parse(sanitize_variable_names(text, {}, aliases), mode="eval").body
        except SyntaxError:
            tree = None
        names = {*columns, *(alias for alias, name in aliases.items() if name in columns)}
        if tree is None or not _is_safe(tree, names):
            raise ValueError(
                f"A saved model cannot hold the term {text}. It may use arithmetic, comparisons, "
                "NumPy's elementwise functions, and formulaic's own such as log, scale, poly, bs "
                "and C. Compute this term as a column of the table."
            )


def _is_safe(node: ast.AST, names: set[str]) -> bool:
    if isinstance(node, ast.Name | ast.Attribute):
        return ast.unparse(node) in _FUNCTIONS or (isinstance(node, ast.Name) and node.id in names)
    if isinstance(node, ast.Constant):
        # formulaic pastes a call's text between quotes, so no text may be able to close them.
        text = str(node.value)
        return text.isprintable() and not set(text) & set("\"'`\\")
    is_listed_call = isinstance(node, ast.Call) and ast.unparse(node.func) in _FUNCTIONS
    if not (is_listed_call or isinstance(node, _SYNTAX + _OPERATORS)):
        return False
    return all(_is_safe(child, names) for child in ast.iter_child_nodes(node))


def evaluate_stored(formula: dict[str, Any], data: pd.DataFrame) -> pd.DataFrame:
    """Return the columns of the design at the rows of `data`, without that of the intercept."""
    from formulaic import ModelSpec, SimpleFormula  # slow to import
    from formulaic.errors import DataMismatchWarning, FormulaicError
    from formulaic.parser.types import Factor, Term

    require_safe(formula, list(data.columns))
    terms = [
        Term([Factor(text, eval_method=how) for text, how in term]) for term in formula["terms"]
    ]
    levels = {
        factor: (Factor.Kind.CATEGORICAL, {"categories": list(values)})
        for factor, values in formula["levels"].items()
    }
    spec = ModelSpec(
        SimpleFormula(terms, _ordering="none"),
        na_action="ignore",
        transform_state=deepcopy(formula["state"]),
        encoder_state=levels,
    )
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("error", DataMismatchWarning)
            design: Any = spec.get_model_matrix(data, context={})
    except (FormulaicError, DataMismatchWarning, TypeError, ValueError) as error:
        reason = str(error).splitlines()[0].split(" They are being cast")[0]
        raise ValueError(f"Cannot evaluate the model's formula: {reason}") from None
    if design.model_spec.transform_state.keys() != formula["state"].keys():
        raise ValueError("The model's formula was saved by another version of formulaic.")
    names = [name.replace("`", "") for name in design.columns]
    first = int("1" in map(str, terms))
    return pd.DataFrame(np.asarray(design, float), data.index, names).iloc[:, first:]
