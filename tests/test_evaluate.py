import csv
import json
import re

import numpy as np
import pytest
from PIL import Image
from samples import photo

from rgbw_isp import InputError, evaluate

NAMES = ["=1+1 <b>.png", "b.PNG"]
calls = []


def grey(raw, cfa):
    calls.append(cfa.shape)
    return np.dstack([raw] * 3)


@pytest.fixture
def folder(tmp_path):
    calls.clear()
    for name, image in zip(NAMES, (photo(40, 48), photo(48, 40)), strict=True):
        Image.fromarray((image * 255).astype("u1")).save(tmp_path / name)
    (tmp_path / "notes.txt").touch()
    return tmp_path


def test_every_combination_is_scored_and_names_stay_text(folder):
    results = evaluate(
        folder, ["classic", grey], ["random", "rggb"], ["paper", "none"], output=folder / "out"
    )
    assert len(results) == 16
    assert all(
        ours.scores["cpsnr"] > theirs.scores["cpsnr"] + 3
        for ours, theirs in zip(results[::2], results[1::2], strict=True)
    )
    with (folder / "out" / "results.csv").open(encoding="utf-8-sig") as file:
        assert {row["image"] for row in csv.DictReader(file)} == {"'" + NAMES[0], NAMES[1]}
    means = json.loads((folder / "out" / "results.json").read_text())["means"]
    assert means[0]["cpsnr"] == pytest.approx(
        (results[0].scores["cpsnr"] + results[8].scores["cpsnr"]) / 2
    )
    page = (folder / "out" / "report.html").read_text()
    assert "&lt;b&gt;" in page and "<b>" not in page
    # The page needs no other file: every address in it is a picture that it holds itself.
    text, pictures = re.subn(r'src="data:image/png;base64,[\w+/=]+"', "", page)
    assert pictures == 8 * 5 and not re.search(r"http|src=|href=|url\(|@import|<script", text)
    assert page.count("<img") == 8 * 5


def test_a_rerun_does_only_what_changed(folder):
    first = evaluate(folder, ["classic"], output=folder / "out")
    Image.fromarray((photo(20, 20) * 255).astype("u1")).save(folder / NAMES[1])
    second = evaluate(folder, ["classic"], output=folder / "out")
    # Equal results include equal seconds, which only a kept one can have.
    assert second[0] == first[0] and second[1].scores != first[1].scores


def test_a_function_always_runs(folder):
    def scaled(gain):
        return {"mine": lambda raw, cfa: grey(raw, cfa) * gain}

    first, second = (
        evaluate(folder, scaled(gain), output=folder / "out", crop=32) for gain in (1, 0.5)
    )
    assert first[0].scores != second[0].scores and set(calls) == {(32, 32)}


def test_mistakes_are_found_before_the_work(folder):
    (folder / "report.html").write_text("mine")
    for options, message in [
        ({"output": folder}, "--force"),
        ({"cfas": ["rggb", "nope"]}, "unknown CFA"),
    ]:
        with pytest.raises(InputError, match=message):
            evaluate(folder, [grey], **options)
    assert not calls
    with pytest.raises(InputError, match=r"bad on .* has shape"):
        evaluate(folder, {"bad": lambda raw, cfa: raw})
