"""Each study of a real job, with a few trials, from its settings to its figures."""

import io

import pytest

from certest.pipeline.jobs import load_all
from tests.pipeline.planning import run_batch, sweep_of


@pytest.mark.parametrize(
    "study",
    [
        {"kind": "unfolding", "sweep": {"spectrum": ["falling", "two peaks"]}},
        {"kind": "mixing"},
        {"kind": "sensors", "sweep": {"gains": ["drift"], "bad": [0, 2]}},
        {"kind": "calibration", "sweep": {"fault": ["none", "gains"]}},
        {"kind": "photograph", "size": 64, "picture": "coffee"},
        {"kind": "bad_rows", "rows": 60},
        {"kind": "plant", "samples": 200},
    ],
    ids=lambda study: study["kind"],
)
def test_a_study_scores_both_sides_and_draws_them(tmp_path, study):
    sweep = sweep_of(study | {"trials": 3, "batch": 10})
    kind = sweep.study
    outcomes = list(kind.outcomes(load_all([run_batch(tmp_path, sweep)])))
    table = kind.tabulate("", outcomes)
    certified = table[table["certified"].eq(True)]
    assert 0 < len(certified) < len(table)
    assert certified["method"].str.startswith("certest").all()
    assert certified["coverage"].eq(1).all()
    assert certified["width"].between(0, 3).all()
    assert table["trials"].eq(3).all()
    figures = [kind.plot(label, table, outcomes) for label in kind.figure_captions()]
    for figure in figures:
        figure.savefig(io.BytesIO(), format="png", dpi=30)
    labels = [label.get_text() for label in figures[0].axes[0].get_yticklabels()]
    assert labels == list(table["method"].unique())
