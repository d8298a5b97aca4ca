// Draws the numbers that charts.py computed. Text from the share is only ever set as text.
"use strict";

const data = JSON.parse(document.getElementById("data").textContent);
const DAY_MS = 86400000;
const WEEKS_AVERAGED = 4;
// These stay distinct for colour-blind readers.
const GREY = "#b4bfcc", BLUE = "#2f74c0", GREEN = "#3aa17e", ORANGE = "#e0812b", INK = "#1c2733";

const number = (value) => value.toLocaleString("en", { maximumFractionDigits: 1 });
const counted = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
const mean = (values) => values.reduce((sum, value) => sum + value, 0) / values.length;
const shortened = (text, length) => (text.length > length ? `${text.slice(0, length - 1)}…` : text);
const longDate = (day) => new Date(day).toLocaleDateString("en-GB", { dateStyle: "long", timeZone: "UTC" });
// Plotly reads some HTML in its labels, links included.
const plain = (text) => text.replace(/&/g, "&amp;").replace(/</g, "&lt;").replace(/>/g, "&gt;");

function marker(x, text, side) {
  return {
    type: "line", x0: x, x1: x, yref: "paper", y0: 0, y1: 1,
    line: { color: INK, width: 1, dash: "dot" },
    label: { text, textposition: "end", textangle: 0, xanchor: side, yanchor: "bottom" },
  };
}

// Each function takes its chart's numbers and those of all charts. It returns a sentence that
// says what the chart shows, and Plotly's traces and layout.
const CHARTS = {
  cumulative_flow(flow) {
    const band = (name, y, color) => ({
      name, y, x0: flow.first_day, dx: DAY_MS, stackgroup: "issues",
      mode: "lines", line: { color, width: 0 }, fillcolor: color,
    });
    return {
      sentence: `Issues by status on each day since ${longDate(flow.first_day)}.`,
      traces: [
        band("Done in this period", flow.done, GREEN),
        band("In progress", flow.in_progress, BLUE),
        band("To do", flow.to_do, GREY),
      ],
      layout: { xaxis: { type: "date", tickformat: "%-d %b" }, yaxis: { title: { text: "Issues" } } },
    };
  },

  throughput({ weeks, created, finished }) {
    const opacity = weeks.map((week) => (isWholeWeek(week) ? 1 : 0.45));
    const bars = (name, y, color) => ({ type: "bar", name, x: weeks, y, marker: { color, opacity } });
    const weeksPerTick = Math.ceil(weeks.length / 7);
    const note = weeks.every(isWholeWeek) ? "" : " The last week is not over.";
    return {
      sentence: `Issues created and finished in each week.${note}`,
      traces: [bars("Created", created, GREY), bars("Finished", finished, GREEN)],
      layout: {
        xaxis: { type: "date", tickformat: "%-d %b", tick0: weeks[0], dtick: weeksPerTick * 7 * DAY_MS },
        yaxis: { title: { text: "Issues" } },
      },
    };
  },

  cycle_times({ days, issues, longest, total, median, p85 }) {
    const spans = days.map((day) => (day > longest ? `Over ${longest} days` : counted(day, "day")));
    const markers = [marker(p85, "85%", "left")];
    if (median < p85) markers.push(marker(median, "50%", "right"));
    return {
      sentence: `85% of ${counted(total, "issue")} took ${counted(p85, "day")} or less.`,
      traces: [{
        type: "bar", x: days, y: issues, customdata: spans, width: 0.85,
        marker: { color: days.map((day) => (day > p85 ? ORANGE : BLUE)) },
        hovertemplate: "%{customdata}: %{y} issues<extra></extra>",
      }],
      layout: {
        hovermode: "closest", showlegend: false, shapes: markers,
        xaxis: {
          title: { text: days.at(-1) > longest ? `Days (the last bar is over ${longest})` : "Days" },
          rangemode: "tozero",
        },
        yaxis: { title: { text: "Issues" } },
      },
    };
  },

  ageing_work({ days, keys, summaries, types, statuses }, charts) {
    const p85 = charts.cycle_times?.p85 ?? Infinity;
    const rows = days.map((_, row) => row);
    const details = (row) => [keys[row], summaries[row], types[row], statuses[row]].filter(Boolean);
    return {
      sentence: "The issues that have been in progress longest.",
      traces: [{
        type: "bar", orientation: "h", x: days, y: rows,
        customdata: rows.map((row) => details(row).map(plain).join("<br>")),
        marker: { color: days.map((age) => (age > p85 ? ORANGE : BLUE)) },
        hovertemplate: "%{customdata}<br>%{x} days<extra></extra>",
      }],
      layout: {
        hovermode: "closest", showlegend: false,
        shapes: p85 < Infinity ? [marker(p85, "85% are done", "center")] : [],
        xaxis: { title: { text: "Days in progress" }, showgrid: true },
        yaxis: {
          autorange: "reversed", showgrid: false, tickvals: rows, tickfont: { size: 11 },
          ticktext: rows.map((row) => plain(shortened(`${keys[row]} ${summaries[row]}`, 26))),
        },
      },
    };
  },

  velocity({ names, committed, added, completed, unit, by_week: byWeek }) {
    // Sprints may share a name, so they are placed by number.
    const x = names.map((_, place) => place);
    const bars = (name, y, color, offsetgroup) => ({ type: "bar", name, x, y, offsetgroup, marker: { color } });
    const average = `${number(mean(completed))} ${unit}`;
    return {
      sentence: byWeek ? "All sprints, by the week in which they ended." : `A sprint completes ${average} on average.`,
      traces: [
        bars("Committed", committed, GREY, "planned"),
        bars("Added", added, ORANGE, "planned"),
        bars("Completed", completed, GREEN, "completed"),
      ],
      layout: {
        barmode: "stack",
        xaxis: { tickvals: x, ticktext: names.map((name) => plain(shortened(name, 20))) },
        yaxis: { title: { text: unit === "points" ? "Story points" : "Issues" } },
      },
    };
  },
};

const WITHOUT_ROWS = {
  cumulative_flow: "There are no issues.",
  throughput: "There are no issues.",
  cycle_times: "No issue went from in progress to done in this period.",
  ageing_work: "No issue is in progress.",
  velocity: "No sprint was completed in this period.",
};

function isWholeWeek(monday) {
  return Date.parse(monday) + 7 * DAY_MS <= Date.parse(data.last_day);
}

function drawChart(name, charts) {
  const [, sentence, plot] = document.getElementById(name).children;
  plot.hidden = !charts[name];
  if (plot.hidden) {
    Plotly.purge(plot);
    sentence.textContent = data.left_out[name] ? `Left out, since ${data.left_out[name]}` : WITHOUT_ROWS[name];
    return;
  }
  const chart = CHARTS[name](charts[name], charts);
  const axis = { automargin: true, fixedrange: true, gridcolor: "#e8ebef", zeroline: false, ticklabelstandoff: 4 };
  sentence.textContent = chart.sentence;
  const layout = {
    font: { family: "system-ui, sans-serif", size: 12, color: INK },
    margin: { t: 28, r: 8, b: 8, l: 8 },
    hovermode: "x unified",
    showlegend: true,
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", traceorder: "normal" },
    ...chart.layout,
    xaxis: { ...axis, showgrid: false, ...chart.layout.xaxis },
    yaxis: { ...axis, ...chart.layout.yaxis },
  };
  Plotly.newPlot(plot, chart.traces, layout, { displayModeBar: false, responsive: true });
}

function headlineFigures({ cumulative_flow: flow, throughput, cycle_times: cycle }) {
  const figures = [];
  if (flow) {
    figures.push(["To do", number(flow.to_do.at(-1))], ["In progress", number(flow.in_progress.at(-1))]);
  }
  const weeks = throughput?.finished.filter((_, week) => isWholeWeek(throughput.weeks[week])) ?? [];
  if (weeks.length) {
    figures.push(["Finished a week", number(mean(weeks.slice(-WEEKS_AVERAGED)))]);
  }
  if (cycle) {
    figures.push(["Half finish within", counted(cycle.median, "day")]);
    figures.push(["85% finish within", counted(cycle.p85, "day")]);
  }
  return figures;
}

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

function show({ charts }) {
  const tiles = headlineFigures(charts).map(([name, value]) => element("div", element("dt", name), element("dd", value)));
  document.getElementById("figures").replaceChildren(...tiles);
  for (const name of Object.keys(CHARTS)) drawChart(name, charts);
}

document.getElementById("scope").textContent = [
  `Jira issues up to ${longDate(data.last_day)}.`,
  data.is_sample && "This is the synthetic sample.",
  data.projects_left_out && `The ${number(data.projects_left_out)} least active projects count only towards All projects.`,
].filter(Boolean).join(" ");

const select = document.getElementById("project");
select.append(...data.choices.map((choice) => element("option", choice.label)));
select.addEventListener("change", () => show(data.choices[select.selectedIndex]));
show(data.choices[0]);
