"""Runs the tutorial notebook in a real kernel."""

import sys
from pathlib import Path

import nbformat
from nbclient import NotebookClient

DOCS = Path(__file__).parents[2] / "docs"
# The tests' own copy of ddplang, though the kernel starts in the notebook's folder.
SETUP = f"import sys; sys.path[:] = {[str(Path(each).resolve()) for each in sys.path]!r}"


def test_the_tutorial_runs_and_a_broken_cell_forgets_its_model():
    notebook = nbformat.read(DOCS / "tutorial.ipynb", as_version=4)
    further = [
        "fit.converged and fit.adequate, round(float(added.mean()), 2)",
        "%%ddp liver\n\nx ~ Nromal(0, 1)",
        "liver",
    ]
    notebook.cells = [nbformat.v4.new_code_cell(SETUP), *notebook.cells, *map(nbformat.v4.new_code_cell, further)]
    NotebookClient(notebook, allow_errors=True, timeout=None, resources={"metadata": {"path": DOCS}}).execute()

    *shown, result, broken, forgotten = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert [output for output in shown if output.output_type == "error"] == []
    assert {"text/html", "image/png"} <= {kind for output in shown for kind in output.get("data", ())}
    is_sound, added = eval(result.data["text/plain"])
    assert is_sound and abs(added - 0.26) < 0.05
    assert broken.traceback[0].startswith("error[unknown-name]") and "liver:3:5" in broken.traceback[0]
    assert forgotten.ename == "NameError"
