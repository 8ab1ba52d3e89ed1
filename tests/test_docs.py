"""The samples in the README and the manual run as written."""

import re
from pathlib import Path

import pytest
from PIL import Image
from samples import photo

from rgbw_isp import Pipeline, simulate, write_raw

ROOT = Path(__file__).parents[1]
SAMPLES = [
    pytest.param(*sample, id=f"{page.stem}-{number}")
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    for number, sample in enumerate(
        re.findall(r"```(python|toml)\n(.*?)```", page.read_text("utf-8"), re.S)
    )
]


@pytest.mark.parametrize(("language", "text"), SAMPLES)
def test_sample(tmp_path, monkeypatch, language, text):
    monkeypatch.chdir(tmp_path)
    write_raw("raw.tiff", simulate(photo(48, 64)))
    Path("photos").mkdir()
    for name in ("photo.png", "photos/a.png"):
        Image.fromarray((photo(48, 64) * 255).astype("u1")).save(name)
    if language == "toml":
        Path("p.toml").write_text(text)
        assert Pipeline.load("p.toml").run("raw.tiff").data.shape == (48, 64, 3)
    else:
        exec(text, {})
        assert all(
            f"{name}.tif" not in text or Path(f"{name}.tif").exists() for name in ("out", "film")
        )
