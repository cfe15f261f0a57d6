import json
import re
import shlex


def test_the_demo_shows_each_feature_and_its_next_step_works(cli, tmp_path):
    result = cli("demo")
    assert (result.status, result.err) == (0, "")
    for feature in ("Borrowing", "Flavor fallback", "Preemption", "Container affinity"):
        assert int(re.search(rf"{feature} +(\d+) ", result.out)[1]) >= 20
    assert "Container affinity" in (tmp_path / "allotter-demo.html").read_text()

    write, compare = (shlex.split(line)[1:] for line in result.out.splitlines()[-2:])
    assert cli(*write).status == 0
    diff = json.loads(cli(*compare, "--json").out)
    shared, fixed = (diff[side]["pools"]["training"]["total"] for side in ("before", "after"))
    assert shared["finished"] == fixed["finished"] == shared["workloads"]
    assert fixed["waits"]["mean"] > 2 * shared["waits"]["mean"]

    replayed = cli("replay", "demo/training.jsonl", "demo/etl.jsonl")
    assert replayed.status == 0 and "warning" not in replayed.err
    assert re.search(r"gave [\d,]+ decisions", result.out)[0] in replayed.err


def test_a_changed_file_is_not_overwritten(cli, tmp_path):
    (tmp_path / "shared.yaml").write_text("mine")
    result = cli("demo", "--write", ".")
    assert result.status == 1 and "shared.yaml exists" in result.err
    assert (tmp_path / "shared.yaml").read_text() == "mine"
