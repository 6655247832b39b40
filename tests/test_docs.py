import re
import subprocess
import sys
from pathlib import Path

import pytest

import gailkit
from gailkit.cli.main import main
from gailkit.settings.toml import all_fields

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
MANUAL = "\n".join(page.read_text() for page in PAGES)


def test_the_python_examples_run(tmp_path):
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "python.md").read_text(), re.DOTALL)
    assert len(examples) >= 4
    result = subprocess.run([sys.executable, "-c", "\n".join(examples)], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_every_public_name_is_listed_and_loads():
    page = (ROOT / "docs" / "python.md").read_text()
    assert [name for name in gailkit.__all__ if f"`{name}" not in page or getattr(gailkit, name) is None] == []


def test_every_flag_is_in_the_manual():
    flags = {flag for command in main.commands.values() for option in command.params for flag in option.opts}
    assert sorted(flag for flag in flags if flag.startswith("--") and not re.search(f"{flag}(?![\\w-])", MANUAL)) == []


def test_every_setting_that_is_advised_exists():
    sources = "\n".join(path.read_text() for path in ROOT.glob("gailkit/**/*.py"))
    advised = set(re.findall(r"--set ([a-z0-9]+\.[a-z_]+)", MANUAL + sources)) - {"section.key"}
    assert advised
    assert advised <= all_fields().keys()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
