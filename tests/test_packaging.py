"""The built package is whole: it runs with nothing of the checkout in reach."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[1]


def run(*arguments, **options):
    result = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def a_wheel(folder):
    run("-m", "build", "--installer", "pip", "--outdir", folder, CHECKOUT)
    [wheel] = folder.glob("*.whl")
    return wheel


def a_git_url(folder):
    return f"git+{CHECKOUT.as_uri()}"


@pytest.mark.parametrize("source", [a_wheel, a_git_url])
def test_the_demo_runs_once_installed(tmp_path, source):
    run("-m", "pip", "install", "--no-deps", "--target", tmp_path / "site", source(tmp_path))
    outside = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path / "site")}}
    assert str(tmp_path) in run("-c", "import pipeline; print(pipeline.__file__)", **outside)
    run("-m", "allotter", "demo", **outside)
    assert "Chart" in (tmp_path / "allotter-demo.html").read_text()


def test_links_between_documents_lead_somewhere():
    for page in [CHECKOUT / "README.md", *CHECKOUT.glob("docs/*.md")]:
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            path = page.parent / target if target else page
            assert path.exists(), f"{page.name} links to {target}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
                slugs = [re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings]
                assert anchor in slugs, f"{page.name} links to {target}#{anchor}"
