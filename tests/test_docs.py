"""The manual's examples run as they stand, and it covers every setting and route."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from gda_service.api.app import ENDPOINTS
from gda_service.settings import Limits, Settings
from tests.support.api import paired_values

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
MANUAL = "\n".join(page.read_text() for page in PAGES)
BLOCK = re.compile(r"^```(sh|python|json)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
# Each reply goes on a line of its own, so that the last can be told from the others.
SHELL = 'set -e\ncurl() { command curl --silent --show-error --noproxy "*" "$@" && echo; }\n'


def assert_shows(reply, shown):
    """A page may leave fields out, and round to four places."""
    for found, value in paired_values(reply, shown):
        assert found == (pytest.approx(value, abs=5.1e-5) if isinstance(value, float) else value)


@pytest.mark.skipif(not shutil.which("curl"), reason="the examples use curl")
@pytest.mark.parametrize(
    "page", [p for p in PAGES if BLOCK.search(p.read_text())], ids=lambda p: p.name
)
def test_the_examples_run(page, serve, tmp_path):
    server, blocks = serve(database="memory"), BLOCK.findall(page.read_text())
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "GDA_URL": server.url}

    def run(*command):
        *program, source = command
        source = re.sub(r"(localhost|127\.0\.0\.1):8000", f"127.0.0.1:{server.port}", source)
        result = subprocess.run(
            [*program, source], cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert result.returncode == 0, result.stderr
        return result.stdout.strip().splitlines()

    if script := "\n".join(source for language, source in blocks if language == "python"):
        run(sys.executable, "-c", script)
    unexpected = []
    for language, source in blocks:
        if language == "sh":
            lines = run("bash", "-c", SHELL + source)
            unexpected += [line for line in lines if re.match(r'\{"(status":\d|error")', line)]
        elif language == "json":
            assert_shows(json.loads(lines[-1]), json.loads(source))
            unexpected = [line for line in unexpected if line != lines[-1]]
    assert unexpected == []


def test_every_setting_is_documented():
    names = {*Settings.model_fields, *Limits.model_fields} - {"limits"}
    assert [name for name in names if f"`GDA_{name.upper()}`" not in MANUAL] == []


def test_compose_passes_the_settings_on_and_the_manual_shows_its_key():
    passed = set(re.findall(r"^  (GDA_\w+):", (ROOT / "docker-compose.yml").read_text(), re.M))
    fixed = {"limits", "host", "port", "database", "no_auth"}
    names = {*Settings.model_fields, *Limits.model_fields} - fixed
    assert passed == {f"GDA_{name.upper()}" for name in names}
    assert 'echo "$GDA_API_KEY"\ndocker compose up' in MANUAL


def test_every_route_is_documented():
    def plain(path):
        return re.sub(r"\{\w*\}", "{}", path)

    routes = {(e.method, plain(e.path)) for e in ENDPOINTS if e.section}
    # The inference protocol's page writes M for either way to name a model.
    spelt_out = re.sub(
        r"`(\w+) M(\S*)`", r"`\1 /v2/models/{}\2` `\1 /v2/models/{}/versions/{}\2`", MANUAL
    )
    named = re.findall(r"`(GET|PUT|POST|PATCH|DELETE) (/[^`?\s]*)", spelt_out)
    assert routes - {(method, plain(path)) for method, path in named} == set()


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\(([^)#:]+)[#)]", page.read_text()):
            assert (page.parent / target).exists(), (page.name, target)
