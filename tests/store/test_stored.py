"""Results that earlier versions stored still open. Add a sample for each new format; change none.

`tests/stored/cases.py` and `cases.R` say what the samples hold.
"""

import json
import os
import re
import shutil
import sys
import tarfile
from importlib.metadata import version
from pathlib import Path

import pytest
from packaging.version import Version

import gpusel
from gpusel.store.kinds import KINDS
from tests.r.test_r_package import installed, rscript, run  # noqa: F401
from tests.stored import cases

ROOT = Path(__file__).parents[2]
STORED = ROOT / "tests" / "stored"
# Pickles also hold these libraries' own objects, which their earlier versions cannot read.
PICKLED_WITH = {"pandas": "3.0", "scipy": "1.17"}
CAN_UNPICKLE = all(Version(version(name)) >= Version(v) for name, v in PICKLED_WITH.items())


def _samples():
    """By sample and case: each file's name, content and answers."""
    found = {}
    for path in sorted(STORED.glob("format*.tar.xz")):
        with tarfile.open(path) as archive:
            files = {member.name: archive.extractfile(member).read() for member in archive}
        for name in (name[:-5] for name in files if name.endswith(".json")):
            said = json.loads(files[f"{name}.json"])
            usable = [file for file in said if CAN_UNPICKLE or file.endswith(".gpusel")]
            found[f"{path.name[:-7]}: {name}"] = [(f, files[f], said[f]) for f in usable]
    return found


SAMPLES = _samples()


def check_sample(sample):
    name = sample.partition(": ")[2]
    new = cases.EVERY_CASE[name][1]
    for file, content, before in SAMPLES[sample]:
        result = cases.opened(file, content)
        if isinstance(result, gpusel.Stability):
            before.pop("terms", None)  # the text of an internal object
        cases.assert_same(cases.answers(result, new), before, file)
        assert str(result)
        assert getattr(result, "summary", result.__repr__)()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("sample", SAMPLES)
def test_a_stored_result_answers_as_it_did(sample):
    if not SAMPLES[sample]:
        pytest.skip(f"needs {PICKLED_WITH}")
    check_sample(sample)


def _reshaped(folder, move):
    """A copy of the package in which every internal class that results hold has another name.

    With `move`, so has every package that holds one, public classes and all.
    """
    homes = [kind.home.split(":") for kind in KINDS.values()]
    classes = {name for _, name in homes} - set(gpusel.__all__)
    packages = {module.split(".")[1] for module, _ in homes if module.count(".") > 1}
    packages = packages - {"batch", "r", "store"} if move else set()  # the first two are public
    root = shutil.copytree(ROOT / "gpusel", folder / "gpusel", ignore=lambda *_: ["__pycache__"])
    for path in set(root.rglob("*.py")) - {root / "store" / "format1.py"}:
        text = path.read_text()
        known = re.findall(
            r"(?m)^class \w+|from gpusel\S* import (?:\([^)]*|.*)|gpusel\S+:\w+", text
        )
        for name in classes.intersection(re.findall(r"\w+", " ".join(known))):
            text = re.sub(rf"(?<![\w.]){name}\b", f"{name}Renamed", text)
        for package in packages:
            start = '"' if path == root / "__init__.py" else r"gpusel\."
            text = re.sub(rf"({start}{package})\b", r"\1_moved", text)
        path.write_text(text)
    for package in packages:
        (root / package).rename(root / f"{package}_moved")
    return classes


@pytest.mark.parametrize("move", [False, True], ids=["renamed", "renamed and moved"])
def test_no_stored_result_depends_on_the_name_or_place_of_a_class(tmp_path, move):
    renamed = _reshaped(tmp_path, move)
    code = f"""if True:
        import gpusel
        from tests.store.test_stored import KINDS, SAMPLES, check_sample

        assert not {renamed} & {{kind.cls.__name__ for kind in KINDS.values()}}
        assert ("_moved" in gpusel.Fit.__module__) == {move}
        for sample in SAMPLES:
            check_sample(sample)
    """
    paths = os.pathsep.join(map(str, [tmp_path, ROOT]))
    run(sys.executable, "-c", code, cwd=tmp_path, env={**os.environ, "PYTHONPATH": paths})


@pytest.mark.parametrize("sample", sorted(STORED.glob("format*.rds")), ids=lambda path: path.stem)
def test_a_result_that_r_saved_answers_as_it_did(sample, rscript):  # noqa: F811
    rscript(f"""
        library(gpusel)
        source({json.dumps(str(STORED / "cases.R"))})
        saved <- readRDS({json.dumps(str(sample))})
        faults <- character()
        for (name in names(saved$results)) {{
          capture.output(print(saved$results[[name]]))
          # This one result was asked with a criterion, and all the others for their default.
          by_bicc <- name == "selection_wide" && "{sample.name}" == "format2.rds"
          now <- answers(saved$results[[name]], name, if (by_bicc) "bicc")
          for (question in intersect(names(saved$answers[[name]]), names(questions(name)))) {{
            before <- saved$answers[[name]][[question]]
            if (question == "rules" && length(now$rules)) {{ # later versions have more
              now$rules <- now$rules[vapply(before, function(k) {{
                which.min(replace(abs(now$rules - k), now$rules %in% k, -1))
              }}, 1L)]
            }}
            same <- all.equal(before, now[[question]], tolerance = 1e-6)
            if (!isTRUE(same)) faults <- c(faults, paste(name, question, same[1]))
          }}
        }}
        if (length(faults)) stop(paste(faults, collapse = "\\n"))
    """)


@pytest.mark.skipif(not CAN_UNPICKLE, reason=f"needs {PICKLED_WITH}")
@pytest.mark.parametrize("sample", ["format1: fit with factors", "format2: fit with factors"])
def test_pickle_alone_opens_a_result_in_a_new_process(sample, tmp_path):
    _, content, before = SAMPLES[sample][0]
    (path := tmp_path / "fit.pickle").write_bytes(content)
    code = "import pickle, sys; print(pickle.load(open(sys.argv[1], 'rb')).formula)"
    assert run(sys.executable, "-c", code, path, cwd=ROOT).stdout.strip() == before["formula"]
