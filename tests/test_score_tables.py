"""Score tables replace only what they wrote."""

from pathlib import Path

from train.papers.transfer.study_tables import write_tables
from train.reporting.markdown import write_table


def visible(folder=Path()):
    return {path.name: path.read_bytes() for path in folder.glob("[!.]*") if path.is_file()}


def test_a_table_replaces_the_one_that_it_wrote_before():
    for score in (1, 2):
        write_table([["score"], [score]], Path(), "scores")
    assert visible().keys() == {"scores.csv", "scores.md"}
    assert Path("scores.csv").read_text("utf-8-sig").split() == ["score", "2"]


def test_a_file_that_the_user_wrote_or_edited_is_kept(logged):
    Path("scores.csv").write_text("mine")
    write_table([["score"], [1]], Path(), "scores")
    edited = Path("scores.md").read_bytes() + b"My remark."
    Path("scores.md").write_bytes(edited)
    for score in (2, 3):
        write_table([["score"], [score]], Path(), "scores")
    files = visible()
    assert files.keys() == {"scores.csv", "scores.md", "scores-2.csv", "scores-2.md"}
    assert (files["scores.csv"], files["scores.md"]) == (b"mine", edited)
    assert b"3" in files["scores-2.csv"] and b"3" in files["scores-2.md"]
    assert "scores-2.csv" in logged()


def test_a_study_keeps_the_users_picture():
    Path("table4_attention_ad.png").write_text("mine")
    run = {
        "dataset": "shoes",
        "method": "attention-ad",
        "seed": 0,
        "metrics": {"accuracy": 80, "f1": 70},
        "attention_by_domain": {"birds": 1},
        "target_images_trained_on": 10,
        "overrides": {},
    }
    write_tables([run], ["shoes", "birds"], Path())
    assert visible()["table4_attention_ad.png"] == b"mine"
    assert visible()["table4_attention_ad-2.png"].startswith(b"\x89PNG")
