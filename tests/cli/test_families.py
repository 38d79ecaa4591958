"""`--family`, from a file to scored new rows."""

import io
import json
import shlex

import pandas as pd
import pytest
from numpy.testing import assert_allclose
from typer.testing import CliRunner

import gpusel
from gpusel.cli import app

BIRTHS = gpusel.example("birthwt")


def run(line, status=0):
    result = CliRunner().invoke(app, shlex.split(line))
    assert result.exit_code == status, result.output
    return result


def table_of(line):
    return pd.read_csv(io.StringIO(run(f"{line} --format csv").stdout))


def test_a_saved_model_scores_new_rows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = BIRTHS.assign(low=BIRTHS.low.map({0: "no", 1: "yes"}))
    data.to_csv("births.csv", index=False)
    data.drop(columns="low")[:5].to_csv("new.csv", index=False)
    assert "--family 'binomial'" in run("best births.csv -y low", 2).stderr

    printed = run("best births.csv -y low --family binomial --save model.gpusel").stdout
    assert "log-odds that low is 'yes'" in " ".join(printed.split())
    fit = gpusel.best_model("low ~ .", BIRTHS, family="binomial")
    scores = table_of("predict model.gpusel new.csv --interval confidence")
    assert_allclose(scores, fit.predict(BIRTHS[:5], "confidence"))
    links = table_of("predict model.gpusel new.csv --scale link")
    assert_allclose(links.fit, fit.predict(BIRTHS[:5], scale="link"))


def test_rows_without_a_prediction_are_counted(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run("fit example:birthwt --formula 'low ~ lwt + age' --family binomial --save model.gpusel")
    BIRTHS.assign(lwt=BIRTHS.lwt.where(BIRTHS.index > 2)).to_csv("gaps.csv", index=False)
    assert "3 row(s) have no prediction" in run("predict model.gpusel gaps.csv").stderr
    assert run("predict model.gpusel example:birthwt").stderr == ""


def test_a_table_for_a_paper_takes_digits_and_leaves_out_notes():
    ratios = gpusel.fit("low ~ .", BIRTHS, family="binomial").ratios()
    line = "fit example:birthwt --family binomial --ratios"
    written = run(f"{line} --format latex --digits 3 --no-notes").stdout
    assert written == ratios.to_latex(digits=3, notes=False) != ratios.to_latex(notes=False)
    assert "each ratio multiplies the odds that low is 1" in run(f"{line} --format html").stdout
    assert "are for LaTeX" in run(f"{line} --digits 3 --format csv", 2).stderr


def test_each_table_is_that_of_python():
    given = table_of("fit example:birthwt --family binomial --ratios --level 0.8").set_index("term")
    assert_allclose(given, gpusel.fit("low ~ .", BIRTHS, family="binomial").ratios(0.8))
    fit = gpusel.best_model("low ~ .", BIRTHS, family="binomial", criterion="aic")
    best = "best example:birthwt --family binomial --criterion aic"
    assert_allclose(table_of(f"{best} --ratios").set_index("term"), fit.ratios())
    assert_allclose(table_of(f"{best} --anova").set_index("term"), fit.anova())
    assert_allclose(table_of(f"{best} --robust HC0").set_index("term"), fit.robust("HC0").table)
    record = json.loads(run(f"{best} --format json").stdout)
    assert (record["event"], record["separated"]) == (1, False)
    assert (record["auc"], record["deviance"]) == pytest.approx((fit.auc, fit.deviance))

    found = gpusel.best_subsets("low ~ .", BIRTHS, family="quasibinomial", dispersion=2)
    table = table_of("subsets example:birthwt --family quasibinomial --dispersion 2")
    assert_allclose(table.aic, found.table.aic)


def test_a_table_for_a_program_still_has_its_cautions():
    result = run("fit example:insurance --formula 'Claims ~ Age' --family poisson --format csv")
    assert "overdispersed" in result.stderr
    assert "overdispersed" not in result.stdout


@pytest.mark.parametrize(
    "line",
    [
        "best example:birthwt --ratios",
        "fit example:birthwt --family binomial --level 0.9",
        "best example:birthwt --family binomial --ratios --anova",
        "best example:birthwt --family binomial --selective",
        "subsets example:birthwt --family binomial --k 0.1",
        "ridge example:birthwt --family binomial",
    ],
)
def test_what_has_no_meaning_is_refused(line):
    assert run(line, 2).stdout == ""


def test_r_confirms_a_search(r):
    assert "Passed" in run("crosscheck example:birthwt --family binomial --max-size 2").stdout


def test_the_search_is_judged_from_the_shell():
    data = "example:birthwt --formula 'low ~ lwt + smoke + ht' --family binomial"
    call = ("low ~ lwt + smoke + ht", BIRTHS)
    checked = gpusel.cross_validate(*call, family="binomial", folds=3)
    assert_allclose(table_of(f"cross-validate {data} --folds 3"), checked.table)
    assert_allclose(
        table_of(f"cross-validate {data} --folds 3 --criteria").auc, checked.criteria.auc
    )
    held_out = table_of(f"cross-validate {data} --folds 3 --predictions")
    assert_allclose(held_out.size_2, checked.predictions[2])

    stable = gpusel.stability(*call, family="binomial", resamples=5, criterion="aic")
    shares = table_of(f"stability {data} --resamples 5 --criterion aic")
    assert_allclose(shares.inclusion, stable.table.inclusion)

    batch = gpusel.batch.best_model(*call, family="binomial", by="race")
    assert_allclose(table_of(f"batch {data} --by race").deviance, batch.table.deviance)
    assert len(json.loads(run(f"batch {data} --by race --fit subsets --format json").stdout)) == 3
    assert "--family does not go with" in run(f"batch {data} --by race --fit ridge", 2).stderr


def test_a_saved_average_scores_new_rows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    BIRTHS[:5].to_csv("new.csv", index=False)
    data = "example:birthwt --formula 'low ~ lwt + smoke + ht' --family binomial --criterion aic"
    call = ("low ~ lwt + smoke + ht", BIRTHS)
    every = gpusel.all_subsets(*call, family="binomial", criterion="aic")
    assert_allclose(table_of(f"all {data}").weight, every.table.weight)
    assert_allclose(table_of(f"all {data} --coefficients").ht, every.coefficients().ht)
    assert_allclose(table_of(f"all {data} --average bic").estimate, every.average("bic").coef)

    mean = gpusel.average(*call, family="binomial", criterion="aic", within=4)
    tests = table_of(f"average {data} --within 4 --tests")
    assert_allclose(tests.p[4:], mean.tests(conditional=True).p)
    line = f"average {data} --within 4 --format json --save mean.gpusel --save-rows"
    assert json.loads(run(line).stdout)["n_models"] == mean.n_models
    scores = table_of("predict mean.gpusel new.csv --interval confidence")
    assert_allclose(scores, mean.predict(BIRTHS[:5], "confidence"))
