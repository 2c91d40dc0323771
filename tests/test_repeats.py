import json
import statistics
from pathlib import Path

import pytest

from tests.support import CLOSED, QUICK, read_csv
from train import api, run


@pytest.mark.slow
def test_seeds_run_side_by_side_and_the_first_is_exported(zoo, capsys):
    settings = [f"{key}={value}" for key, value in CLOSED.items()]
    command = [str(zoo), "--task", "fsl", "--set", *settings, "--seeds", "3", "1", "3"]
    assert run.main(command) == 0
    (folder,) = Path("runs/fsl-zoo").iterdir()
    runs = [json.loads((folder / f"seed-{n}/results.json").read_text("utf-8")) for n in (3, 1)]
    assert [(one["seed"], bool(one["export"])) for one in runs] == [(3, True), (1, False)]
    assert all((folder / f"seed-{n}/tensorboard/results").is_dir() for n in (3, 1))

    scores = [one["metrics"]["all_classes"] for one in runs]
    cell = f"{statistics.mean(scores):.2f} ± {statistics.stdev(scores):.2f}"
    assert cell in capsys.readouterr().out
    assert {"": "all_classes", "This model": cell} in read_csv(folder / "scores.csv")


@pytest.mark.slow
def test_the_plain_baseline_has_no_parts_and_as_wide_a_code(zoo):
    overrides = QUICK["gzsl"] | {"epochs": 1, "prototypes": 8}
    result = api.train("gzsl", zoo, overrides=overrides, with_plain=True, export=False, out="out")
    plain = json.loads(Path("out/plain-seed-0/config.json").read_text("utf-8"))["settings"]
    assert (plain["parts"], 2 * plain["prototypes"]) == (0, 5 * 8)
    assert result.out == Path("out/seed-0") and result.repeats.metrics == [result.metrics]
    assert "h" in result.repeats.plain[0] and "part_overlap" not in result.repeats.plain[0]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({"seed": 1, "seeds": [2]}, "not both"),
        ({"seeds": [0, -1]}, "negative"),
        ({"with_plain": True}, "always reports its plain baseline"),
    ],
)
def test_mistakes_are_refused_before_any_run(zoo, flags, cause):
    with pytest.raises(ValueError, match=cause):
        api.train("fsl", zoo, overrides=CLOSED, **flags)
    assert not Path("runs").exists()
