"""The dashboard in Chromium, on two years of history with long names."""

import json
import re
from pathlib import Path

import pytest
from uv import find_uv_bin

from tap_atlassian_datalake.analytics.dashboard.charts import CHARTS
from tests.dashboard.marts import PROJECT, SCHEMA, TEAM, TITLE, run_sql
from tests.e2e.machine import require_program
from tests.e2e.packages import run
from tests.emulators.environments import installed

pytestmark = pytest.mark.extended

FIRST, SECOND = f"{PROJECT} 0 (P0)", f"{PROJECT} 1 (P1)"
ODD = '</script><img src="x" onerror="alert(1)"> <!-- $data ${script} %{x} #&= 漢'
_PDF_TEXT = """import json, sys, pypdf
print(json.dumps([page.extract_text() for page in pypdf.PdfReader(sys.argv[1]).pages]))"""


@pytest.fixture
def python(once):
    return installed(once, "playwright>=1.50,<2", "pypdf>=5,<7") / "python"


@pytest.fixture
def browse(python, tmp_path):
    chromium = require_program("chromium", "Chromium")

    def browse(page, *steps):
        script = Path(__file__).with_name("browse.py")
        seen = run(python, script, chromium, page, json.dumps(steps), cwd=tmp_path).ok().json
        assert (seen["requests"], seen["messages"]) == ([], [])
        for view in seen["views"]:
            assert (view["foreign_elements"], view["clipped"], view["overflows"]) == (0, 0, False)
        return seen["views"]

    return browse


def test_choice_outlasts_a_reload_back_and_a_sent_link(write, page, browse):
    write().ok()

    everything, team, both, *again, back, no_such_slice = browse(
        page,
        ("choose", "slice", f"Team: {TEAM} 1"),
        ("choose", "project", SECOND),
        ("reload",),
        ("leave_and_return",),
        ("back",),
        ("send_link", "0"),
    )
    *_, sent, opened = browse(page, ("choose", "project", SECOND), ("send_link",))

    assert both["lists"] == [SECOND, f"Team: {TEAM} 1"]
    assert both["scope"].startswith(f"{SECOND}. Team: {TEAM} 1.")
    assert everything["figures"] != team["figures"] != both["figures"]
    assert (again, back) == ([both, both], team)
    assert opened == sent != everything
    assert "no figures for that choice" in no_such_slice["notice"]
    assert no_such_slice | {"notice": ""} == everything


def test_keyboard_reaches_every_choice_and_number(write, page, browse):
    write().ok()

    _, project, label, opened = browse(
        page,
        ("press", "Tab", "ArrowDown"),
        ("press", "Tab", "ArrowDown"),
        ("press", *["Tab", "Enter"] * 3),
    )

    assert project["lists"] == [FIRST, "All issues"]
    assert label["lists"] == [FIRST, "Issue type: Bug"]
    assert all(opened["sections"][name]["rows"] for name in list(CHARTS)[:5])
    assert not label["sections"]["throughput"]["rows"]
    sprints = project["sections"]["velocity"]["rows"]
    assert sprints[0] == ["Data Platform Team Sprint 182\n24 Feb 2025", "30", "5", "21"]
    assert len({name.splitlines()[0] for name, *_ in sprints}) == 10


def test_page_says_in_words_what_it_counts_and_fits_a_narrow_window(write, page, copy, browse):
    run_sql(copy, f"delete from {SCHEMA}.issues_in_progress where turn not in (0, 2, 109) or p > 0")
    write().ok()

    wide, pointed, narrow = browse(page, ("point_at", "#cycle_times .point"), ("resize", 320))

    sections = narrow["sections"]
    assert sections == wide["sections"]
    assert sections["ageing_work"]["sentence"].startswith(
        "3 issues in progress, of which 1 is late"
    )
    assert sections["ageing_work"]["rows"] == [
        [f"P0-109 {TITLE}\nEpic, Waiting for review", "54 days, late"],
        [f"P0-2 {TITLE}\nStory, Waiting for review", "1 day"],
        [f"P0-0 {TITLE}\nBug, Waiting for review", "0 days"],
    ]
    assert sections["epics"]["rows"][0] == [f"P0-1409 {TITLE}", "46 of 140", "112 of 287"]
    assert {"Epic", "Won't Do"} < {name for name, _ in sections["finished_work"]["rows"]}
    assert re.fullmatch(r"1 day: \d+ issues", *pointed["tooltip"])


def test_each_chart_is_printed_whole_on_one_sheet(write, page, browse, python, tmp_path):
    # The text with which each chart ends.
    ends = ["Finished", "Created", "Days", "Won't Do", "P0-509", "P0-509", "Sprint 173"]
    write().ok()

    _, before, _, after = browse(
        page,
        ("choose", "project", FIRST),
        ("print_on_a4", "portrait.pdf", False),
        ("print_on_a4", "landscape.pdf", True),
    )

    assert after == before
    for path in ("portrait.pdf", "landscape.pdf"):
        sheets = run(python, "-c", _PDF_TEXT, path, cwd=tmp_path).ok().json
        sheets = [" ".join(text.replace("ﬂ", "fl").split()) for text in sheets]
        assert FIRST in sheets[0]
        for chart, end in zip(CHARTS.values(), ends, strict=True):
            assert any(chart.title in text and end in text for text in sheets), (path, chart.title)


def test_odd_names_stay_text_and_the_page_says_what_is_missing(write, page, copy, browse):
    for mart in ("cycle_times", "issues_in_progress", "issue_hierarchy", "sprints"):
        run_sql(copy, f"update {SCHEMA}.{mart} set project_name = ? where p = 0", [ODD])
    run_sql(copy, f"update {SCHEMA}.issues_in_progress set summary = ?", [ODD])
    run_sql(copy, f"update {SCHEMA}.sprints set sprint_name = ?", [ODD])
    run_sql(
        copy, f"update {SCHEMA}.issue_slices set slice_value = ? where slice_value = 'Bug'", [ODD]
    )
    run_sql(copy, f"drop table {SCHEMA}.daily_flow; delete from {SCHEMA}.sprints where p = 1")
    write().ok()

    _, odd, plain, sliced = browse(
        page,
        ("choose", "project", f"{ODD} (P0)"),
        ("choose", "project", SECOND),
        ("choose", "slice", f"Issue type: {ODD}"),
    )

    assert ODD in odd["sections"]["ageing_work"]["rows"][0][0]
    assert ODD in odd["sections"]["velocity"]["rows"][0][0]
    assert "has no mart daily_flow" in odd["sections"]["throughput"]["sentence"]
    assert plain["sections"]["velocity"]["sentence"] == "No sprint was completed in this period."
    assert list(plain["figures"]) == ["Half finish within", "85% finish within"]
    assert (sliced["lists"], sliced["notice"]) == ([SECOND, f"Issue type: {ODD}"], "")


def test_readme_goes_from_a_fresh_clone_to_the_page(clone, browse):
    readme = (clone / "README.md").read_text(encoding="utf-8")
    commands = [line.split() for line in re.findall(r"(?m)^uv (run meltano run [^#\n]*)", readme)]
    for command in commands[: commands.index(["run", "meltano", "run", "dashboard"]) + 1]:
        run(find_uv_bin(), *command, cwd=clone).ok()
    assert "output/demo-dashboard.html" in readme

    views = browse(clone / "output/demo-dashboard.html", ("choose", "project", "Web Shop (WEB)"))

    assert [view["lists"][0] for view in views] == ["All projects", "Web Shop (WEB)"]
    assert all(section["marks"] for section in views[0]["sections"].values())
    assert len(views[0]["figures"]) == 5
