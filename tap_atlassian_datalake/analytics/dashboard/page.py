"""Writes the page: one HTML file that holds its numbers, its scripts and its style."""

from pathlib import Path
from string import Template

from tap_atlassian_datalake.analytics.dashboard.charts import CHARTS
from tap_atlassian_datalake.analytics.dashboard.content import NEXT_STEP, Content, to_json
from tap_atlassian_datalake.errors import OutputError, SettingsError
from tap_atlassian_datalake.permissions import file_mode, make_folder

# Many mail servers take no larger file.
MAX_BYTES = 10_000_000
_ROOM_FOR_OWN_CODE = 50_000


def plotly_script() -> str:
    """Return Plotly's JavaScript, which its Python package ships."""
    try:
        from plotly.offline import get_plotlyjs
    except ModuleNotFoundError:
        raise SettingsError(
            "the charting library `plotly` is not installed. "
            "Install the tap with its `dashboard` extra: tap-atlassian-datalake[dashboard]."
        ) from None
    return str(get_plotlyjs())


def room_for_choices(plotly: str) -> int:
    """Return how many bytes of the page are left for its numbers."""
    return MAX_BYTES - _ROOM_FOR_OWN_CODE - len(plotly.encode())


def write_page(path: Path, content: Content, plotly: str, *, is_sample: bool) -> None:
    """Write the page, and any folder that it needs. Text from the share goes only into JSON."""
    data = {
        "first_day": content.period.first_day.isoformat(),
        "last_day": content.period.last_day.isoformat(),
        "is_sample": is_sample,
        "titles": {name: chart.title for name, chart in CHARTS.items()},
        "choices": list(map(vars, content.choices)),
        "left_out": {chart: f"{why}. {NEXT_STEP}" for chart, why in content.left_out.items()},
        "projects_left_out": content.projects_left_out,
        "slices_left_out": content.slices_left_out,
    }
    html = Template(_asset("page.html")).substitute(
        style=_asset("page.css"),
        data=to_json(data),
        plotly=plotly,
        charts=_asset("charts.js"),
        script=_asset("page.js"),
    )
    try:
        make_folder(path.parent)
        path.touch(mode=0o600)
        # An earlier page may have a wider mode, and the umask may have narrowed a new one's.
        path.chmod(file_mode(path.parent))
        path.write_text(html, encoding="utf-8")
    except OSError as error:
        raise OutputError(
            f"cannot write {path}: {error.strerror}. Name a file in a folder that you can write to."
        ) from None


def _asset(name: str) -> str:
    return Path(__file__).with_name(name).read_text(encoding="utf-8")
