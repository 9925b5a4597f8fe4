"""`xbuild schema` agrees with the parser."""

import tomllib

import jsonschema
import pytest

from support import REPO
from support.projects import DEMO_MANIFEST


@pytest.fixture(scope="module")
def validator(module_xbuild):
    schema = module_xbuild("schema").json
    jsonschema.Draft7Validator.check_schema(schema)
    return jsonschema.Draft7Validator(schema)


def test_the_schema_accepts_every_manifest_in_the_repository(validator):
    examples = [text.split("```")[0] for text in (REPO / "docs/manifest.md").read_text().split("```toml\n")[1:]]
    for text in [*examples, *(path.read_text() for path in REPO.glob("fixtures/*/pyproject.toml"))]:
        validator.validate(tomllib.loads(text)["tool"]["xbuild"])


@pytest.mark.parametrize(
    "table",
    [
        "pakages = []",
        "abi3 = 3.9",
        "cuda.runtime = 'dynamic'",
        "extension = [{ if.cuda.sorces = [] }]",
        "extension = [{ cflags = '-O3' }]",
        "extension = [{ files.'*.cu'.rdc = true }]",
        "features.mpi.default = 'maybe'",
    ],
)
def test_the_schema_and_the_parser_refuse_the_same(xbuild, make_project, validator, table):
    assert not validator.is_valid(tomllib.loads(table))
    project = make_project({"pyproject.toml": f"{DEMO_MANIFEST}[tool.xbuild]\n{table}\n"})
    assert "pyproject.toml:5:" in xbuild("configure", project, status=2).stderr
