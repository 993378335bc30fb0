"""The examples, the notebook and the docs' Python run as they are written."""

import ast
import re
import runpy
from pathlib import Path

import nbclient
import nbformat
import pytest
from samples import climate

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# A part imports only from those before it.
LAYERS = [
    "errors arrays checks dates parallel progress locks marks writing",
    "opinf_parts",
    "field",
    "oco2 reading",
    "passes",
    "methods",
    "drivers",
    "forecasting",
    "model_file",
    "model inputs training fitting",
    "verification",
    "presentation experiment cli __main__ __init__",
]


def snippets(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("reproduce_paper", "over 12 test steps"),
        ("stock_opinf_rom", "Energy in 5 modes"),
        ("air_temperature", "over 50 test steps"),
        ("saved_model_uncertainty", "Half-year mean"),
    ],
)
def test_example(name, expected, earthdata, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", [name, "2015-02"])
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
    assert expected in capsys.readouterr().out


def test_the_notebook_is_stored_without_outputs_and_runs():
    notebook = nbformat.read(ROOT / "examples" / "opinf_comparison.ipynb", as_version=4)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert not any(cell.outputs for cell in code)
    nbclient.NotebookClient(notebook, timeout=300).execute()
    assert sum("image/png" in out.get("data", {}) for cell in code for out in cell.outputs) == 4


@pytest.mark.parametrize("page", [p for p in PAGES if snippets(p)], ids=lambda page: page.name)
def test_the_python_of_a_page_runs(page, earthdata):
    climate(180).to_netcdf("sst.nc")
    names = {}
    exec(compile("\n".join(snippets(page)), page.name, "exec"), names)
    assert "co2_opinf" in names


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_within_the_repository_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [
                heading.lower().replace(" ", "-").replace("'", "") for heading in headings
            ]


def test_imports_point_only_up_the_architecture():
    layer = {part: number for number, parts in enumerate(LAYERS) for part in parts.split()}
    package = ROOT / "co2_opinf"
    for path in package.rglob("*.py"):
        own = path.relative_to(package).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("co2_opinf."):
                assert layer[node.module.split(".")[1]] <= layer[own], f"{path}: {node.module}"
