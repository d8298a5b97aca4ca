// Shows the choice that the address names. The lists only change the address, so that they agree
// with the charts after Back or a reload, and in a link that was sent.
"use strict";

// Fits A4 and Letter paper, either way up. Plotly cannot measure the paper.
const PRINTED_PLOT_WIDTH = 640;

const byId = (id) => document.getElementById(id);
const plots = () => document.querySelectorAll(".plot");
const alphabetically = (a, b) => a.localeCompare(b, "en", { numeric: true });

function address({ project, slice_by: by, slice_value: value }) {
  const parts = Object.entries({ project, by, value }).filter(([, part]) => part !== null);
  return new URLSearchParams(parts).toString();
}

const CHOICES = new Map(data.choices.map((choice) => [address(choice), choice]));
const [EVERYTHING] = data.choices;

const projectLabel = (choice) => choice.project_label ?? "All projects";
const fieldLabel = (column) => column[0].toUpperCase() + column.slice(1).replaceAll("_", " ");
const sliceLabel = (choice) =>
  choice.slice_by ? `${fieldLabel(choice.slice_by)}: ${choice.slice_value ?? "None"}` : "All issues";

// Each option's value is the address to which it leads.
function fillList(list, [all, ...others], label, target, shown) {
  others.sort((a, b) => alphabetically(label(a), label(b)));
  list.replaceChildren(...[all, ...others].map((choice) => new Option(label(choice), address(target(choice)))));
  list.value = address(shown);
}

function drawPlot(plot, { traces, layout }) {
  const axis = { automargin: true, fixedrange: true, gridcolor: "#e8ebef", zeroline: false, ticklabelstandoff: 4 };
  const complete = {
    font: { family: "system-ui, sans-serif", size: 12, color: INK },
    height: plot.clientHeight,
    margin: { t: 28, r: 8, b: 8, l: 8 },
    hovermode: "x unified",
    hoverlabel: { bgcolor: "white", font: { color: INK }, namelength: -1 },
    showlegend: true,
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", traceorder: "normal", itemclick: false, itemdoubleclick: false },
    ...layout,
    xaxis: { ...axis, showgrid: false, ...layout.xaxis },
    yaxis: { ...axis, title: { text: "Issues" }, rangemode: "nonnegative" },
  };
  Plotly.newPlot(plot, traces, complete, { displayModeBar: false, responsive: true });
}

function whyEmpty(name, choice) {
  if (data.left_out[name]) return `Left out, since ${data.left_out[name]}`;
  if (name === "velocity" && choice.slice_by) return "Sprints are not sliced. Choose All issues to see them.";
  return WITHOUT_NUMBERS[name];
}

function drawChart(name, choice) {
  const chart = choice.charts[name] && CHARTS[name](choice.charts[name], choice.charts);
  const sentence = element("p", {}, chart?.sentence ?? whyEmpty(name, choice));
  const section = byId(name);
  section.replaceChildren(element("h2", {}, data.titles[name]), sentence);
  if (chart?.traces) {
    const plot = element("div", { className: "plot", ariaHidden: "true" });
    section.append(plot, element("details", {}, element("summary", {}, "As a table"), ...chart.tables));
    drawPlot(plot, chart);
  } else if (chart) {
    section.append(...chart.tables);
  }
}

function show() {
  const given = new URLSearchParams(location.hash.slice(1));
  const wanted = { project: given.get("project"), slice_by: given.get("by"), slice_value: given.get("value") };
  const found = CHOICES.get(address(wanted));
  const choice = found ?? CHOICES.get(address({ ...EVERYTHING, project: wanted.project })) ?? EVERYTHING;
  const title = `${projectLabel(choice)}. ${sliceLabel(choice)}.`;

  const projects = data.choices.filter((other) => !other.slice_by);
  const slices = data.choices.filter((other) => other.project === choice.project);
  fillList(byId("project"), projects, projectLabel, ({ project }) => ({ ...choice, project }), choice);
  fillList(byId("slice"), slices, sliceLabel, (other) => other, choice);

  document.title = `Flow of work: ${title}`;
  const sample = data.is_sample ? " This is the synthetic sample." : "";
  byId("scope").textContent = `${title} ${date(data.first_day)} to ${date(data.last_day)}.${sample}`;
  byId("notice").textContent = found ? "" : `This page has no figures for that choice. It shows instead: ${title}`;
  const tile = ([name, value]) => element("div", {}, element("dt", {}, name), element("dd", {}, value));
  byId("figures").replaceChildren(...headlineFigures(choice.charts).map(tile));
  plots().forEach((plot) => Plotly.purge(plot));
  for (const name of Object.keys(data.titles)) drawChart(name, choice);
}

document.querySelector("main").append(...Object.keys(data.titles).map((id) => element("section", { id })));
if (data.projects_left_out || data.slices_left_out) {
  byId("left-out").textContent = `The least active ${counted(data.projects_left_out, "project")} and `
    + `${counted(data.slices_left_out, "slice")} cannot be chosen, to keep this file small. Their issues still count.`;
}
document.querySelector("form").addEventListener("change", ({ target }) => { location.hash = target.value; });
addEventListener("hashchange", show);
addEventListener("beforeprint", () => plots().forEach((plot) => Plotly.relayout(plot, { width: PRINTED_PLOT_WIDTH })));
addEventListener("afterprint", show);
show();
