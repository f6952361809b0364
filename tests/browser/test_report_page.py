import json
import os

import pytest
from project import PLANTED, primref_command

HOSTILE = '</script><img src=x onerror="alert(1)">'


@pytest.fixture
def page(open_page, tmp_path):
    options = {"status": 1, "cwd": tmp_path, "env": os.environ | {"FAULT": "ignored_alpha"}}
    primref_command("conform", "--backend", PLANTED, "--generate", 200, "--save", "cases.json", **options)
    cases = json.loads((tmp_path / "cases.json").read_text())
    for case in cases["cases"]:
        case["name"] = HOSTILE
    (tmp_path / "cases.json").write_text(json.dumps(cases))
    primref_command("conform", "cases.json", "--backend", PLANTED, "--html", "report.html", **options)
    return open_page(tmp_path / "report.html")


def test_it_opens_on_the_smallest_case(page):
    assert page.locator("h1").inner_text() == "Conformance of planted"
    assert "index_add: values (alpha)" in page.locator("summary").first.inner_text()
    assert "torch.ops.aten.index_add.default(" in page.locator("#details").inner_text()
    assert page.locator(".values tr").last.inner_text().split() == ["[]", "0", "1"]


def test_a_cell_opens_onto_expected_and_actual_values(page):
    page.locator("#matrix .failed").click()
    assert page.locator("h2").inner_text() == "index_add, float32"
    assert page.locator("details[open] summary").inner_text() == f"{HOSTILE}: values"
    assert page.locator("details[open] .differs").count() > 0
    page.get_by_text("All causes").click()
    assert page.locator("h2").inner_text() == "1 cause"


def test_the_matrix_can_be_filtered(page):
    assert page.locator("#matrix tbody th").all_inner_texts() == ["index", "index_add", "index_select"]
    page.fill("#filter", "select")
    assert page.locator("#matrix tbody th").all_inner_texts() == ["index_select"]
    page.fill("#filter", "")
    page.check("#only-failed")
    assert page.locator("#matrix tbody th").all_inner_texts() == ["index_add"]
