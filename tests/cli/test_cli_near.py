"""The rules for models, near-best models and selective inference, from the command line."""

import pytest

import gpusel
from tests.cli.test_cli import record, run

CARS = gpusel.example("mtcars")


def test_within_lists_and_averages_the_models_that_pass_the_rules():
    line = "best example:mtcars --within 3 --max-vif 3 --conflicts wt,qsec --conflicts hp,cyl,am"
    rules = {"max_vif": 3, "conflicts": [["wt", "qsec"], ["hp", "cyl", "am"]]}
    near = gpusel.best_model("mpg ~ .", CARS, within=3, **rules).selection
    listed = record(line)["models"]
    assert [tuple(model["terms"]) for model in listed] == near.table.terms.tolist()
    assert [model["weight"] for model in listed] == pytest.approx(near.table.weight.tolist())
    assert record(f"{line} --average")["coef"] == pytest.approx(near.average().coef.to_dict())


def test_selective_gives_its_table():
    table = gpusel.best_model("mpg ~ .", CARS).selective(0.9)
    rows = record("best example:mtcars --selective --level 0.9")
    assert [row["lower"] for row in rows] == pytest.approx(table.lower.tolist())


def test_a_batch_shows_every_near_model():
    line = "batch example:mtcars --formula 'mpg ~ wt + hp + qsec' --by am --format csv"
    assert run(f"{line} --within 6").stdout.count("\n") > run(line).stdout.count("\n") == 3


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("best example:hald --average", "needs --within"),
        ("best example:hald --level 0.9", "needs --selective"),
        ("best example:hald --within 2 --selective", "only one of"),
        ("crosscheck example:hald --max-vif 5", "no such rules"),
        ("batch example:hald --fit subsets --within 2", "does not go with"),
    ],
)
def test_options_that_do_not_go_together(line, message):
    result = run(line)
    assert result.exit_code == 2
    assert message in result.stderr


def test_all_weighs_by_the_criterion_that_it_is_given():
    listed = record("all example:hald --criterion aicc")["models"]
    assert {model["weighted_by"] for model in listed} == {"aicc"}
    assert max(model["weight"] for model in listed) == pytest.approx(0.566, abs=1e-3)
