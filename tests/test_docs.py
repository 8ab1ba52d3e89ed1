"""The samples in the README and the manual run as written."""

import re
import shlex
import shutil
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
        re.findall(r"```(python|toml|sh)\n(.*?)```", page.read_text("utf-8"), re.S)
    )
    # Installing and training take too long, and have tests of their own.
    if not re.search("pip install|rgbw-isp train", sample[1])
]


@pytest.mark.parametrize(("language", "text"), SAMPLES)
def test_sample(run, language, text):
    write_raw("raw.tiff", simulate(photo(48, 64)), force=True)
    for folder in ("photos", "raws"):
        Path(folder).mkdir()
    shutil.copy("raw.tiff", "raws")
    for name in ("photo.png", "photo.jpg", "photos/a.png"):
        Image.fromarray((photo(48, 64) * 255).astype("u1")).save(name)
    if language == "sh":
        if "simulate" in text:
            Path("raw.tiff").unlink()
        for line in text.splitlines():
            assert run("", *shlex.split(line, comments=True)[1:])[0] == 0, line
    elif language == "toml":
        Path("p.toml").write_text(text)
        assert Pipeline.load("p.toml").run("raw.tiff").data.shape == (48, 64, 3)
    else:
        exec(text, {})
        assert all(
            f"{name}.tif" not in text or Path(f"{name}.tif").exists() for name in ("out", "film")
        )


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for name, anchor in re.findall(r"\]\((?!http)([^#)]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / name if name else page
            assert target.exists(), (page.name, name)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
                assert anchor in [
                    re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings
                ]
