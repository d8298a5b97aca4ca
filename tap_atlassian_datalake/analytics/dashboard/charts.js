// Turns the numbers that charts.py computed into sentences, tables and Plotly's traces.
// Text from the share is only ever set as text, and never given to Plotly, which reads HTML.
"use strict";

const data = JSON.parse(document.getElementById("data").textContent);
const DAY_MS = 86400000;
const WEEKS_AVERAGED = 4;
// These stay distinct for colour-blind readers.
const GREY = "#b4bfcc", BLUE = "#2f74c0", GREEN = "#3aa17e", ORANGE = "#e0812b", INK = "#1c2733";

const number = (value) => value?.toLocaleString("en", { maximumFractionDigits: 1 }) ?? "–";
const counted = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
const sum = (values) => values.reduce((total, value) => total + value, 0);
const mean = (values) => sum(values) / values.length;
const date = (day) => new Date(day).toLocaleDateString("en-GB", { dateStyle: "medium", timeZone: "UTC" });
const isWholeWeek = (monday) => Date.parse(monday) + 7 * DAY_MS <= Date.parse(data.last_day);

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// A cell is a text, an element or a list of those.
function table(headings, rows) {
  const row = (tag, cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, ...[cell].flat())));
  const body = element("tbody", {}, ...rows.map((cells) => row("td", cells)));
  return element("table", {}, element("thead", {}, row("th", headings)), body);
}

// A cell with a text, and under it a bar that is filled to `value` of `whole`.
function withBar(text, value, whole, color) {
  const filled = element("div", { style: `width: ${whole ? (100 * value) / whole : 0}%; background: ${color}` });
  return [text, element("div", { className: "bar" }, filled)];
}

function issueName({ key, summary }) {
  return [element("b", {}, key), ` ${summary ?? ""}`];
}

function marker(x, text, side) {
  return {
    type: "line", x0: x, x1: x, yref: "paper", y0: 0, y1: 1,
    line: { color: INK, width: 1, dash: "dot" },
    label: { text, textposition: "end", textangle: 0, xanchor: side, yanchor: "bottom" },
  };
}

// Each function takes its chart's numbers and those of all charts. It returns a sentence that says
// what the chart shows, and its tables. A plot has Plotly's traces and layout too.
const CHARTS = {
  cumulative_flow({ first_day: firstDay, to_do: toDo, in_progress: inProgress, finished }) {
    const band = (name, y, color) => ({
      name, y, x0: firstDay, dx: DAY_MS, stackgroup: "issues",
      mode: "lines", line: { color, width: 0 }, fillcolor: color,
    });
    const days = toDo.map((_, day) => [
      date(Date.parse(firstDay) + day * DAY_MS), ...[toDo, inProgress, finished].map((counts) => number(counts[day])),
    ]);
    return {
      sentence: `Open issues on each day, above the ${counted(finished.at(-1), "issue")} finished in this period.`,
      tables: [table(["Day", "To do", "In progress", "Finished"], days.reverse())],
      traces: [band("Finished", finished, GREEN), band("In progress", inProgress, BLUE), band("To do", toDo, GREY)],
      layout: { xaxis: { type: "date", tickformat: "%-d %b" } },
    };
  },

  throughput({ weeks, created, finished }) {
    const opacity = weeks.map((week) => (isWholeWeek(week) ? 1 : 0.45));
    const bars = (name, y, color) => ({ type: "bar", name, x: weeks, y, marker: { color, opacity } });
    const note = weeks.every(isWholeWeek) ? "" : " The last week is not over.";
    const rows = weeks.map((monday, week) => [date(monday), number(created[week]), number(finished[week])]);
    return {
      sentence: `${counted(sum(created), "issue")} created and ${number(sum(finished))} finished, by week.${note}`,
      tables: [table(["Week of", "Created", "Finished"], rows.reverse())],
      traces: [bars("Created", created, GREY), bars("Finished", finished, GREEN)],
      layout: {
        xaxis: { type: "date", tickformat: "%-d %b", tick0: weeks[0], dtick: Math.ceil(weeks.length / 5) * 7 * DAY_MS },
      },
    };
  },

  cycle_times({ days, issues, longest, total, never_started: neverStarted, median, p85 }) {
    const rows = days.map((day, bar) => [
      day > longest ? `Over ${counted(longest, "day")}` : counted(day, "day"), counted(issues[bar], "issue"),
    ]);
    const others = neverStarted ? ` That leaves out ${number(neverStarted)} finished without being in progress.` : "";
    return {
      sentence: `85% of ${counted(total, "issue")} took ${counted(p85, "day")} or less. Any that took longer are orange.${others}`,
      tables: [table(["Cycle time", "Finished"], rows)],
      traces: [{
        type: "bar", x: days, y: issues, width: 0.85,
        marker: { color: days.map((day) => (day > p85 ? ORANGE : BLUE)) },
        hovertext: rows.map((row) => row.join(": ")), hoverinfo: "text",
      }],
      layout: {
        hovermode: "closest", showlegend: false,
        shapes: [marker(p85, "85%", "left"), ...(median < p85 ? [marker(median, "50%", "right")] : [])],
        xaxis: {
          title: { text: days.at(-1) > longest ? `Days (the last bar is over ${longest})` : "Days" },
          rangemode: "tozero",
        },
      },
    };
  },

  finished_work({ total, types, resolutions }) {
    const counts = (heading, commonest) => {
      const others = total - sum(commonest.map(([, issues]) => issues));
      const rows = others ? [...commonest, ["All others", others]] : commonest;
      return table([heading, "Issues"], rows.map(([name, issues]) => [
        name ?? "None", withBar(number(issues), issues, total, GREEN),
      ]));
    };
    return {
      sentence: `The charts count ${counted(total, "issue")} as finished in this period.`,
      tables: [counts("Type", types), counts("Resolution", resolutions)],
    };
  },

  ageing_work({ total, late, oldest }, charts) {
    const p85 = charts.cycle_times?.p85;
    const rows = oldest.map((issue) => {
      const isLate = issue.days > p85;
      const age = issue.days === null ? "Unknown" : `${counted(issue.days, "day")}${isLate ? ", late" : ""}`;
      return [
        [...issueName(issue), element("small", {}, [issue.type, issue.status].filter(Boolean).join(", "))],
        withBar(age, issue.days, oldest[0].days, isLate ? ORANGE : BLUE),
      ];
    });
    const lateness = late === null ? "" : `, of which ${number(late)} ${late === 1 ? "is" : "are"} late (orange): `
      + `older than the ${counted(p85, "day")} within which 85% finish`;
    return {
      sentence: `${counted(total, "issue")} in progress${lateness}.`,
      tables: [table([total > rows.length ? `The ${rows.length} oldest` : "Issue", "Since it was started"], rows)],
    };
  },

  epics({ total, largest }) {
    const progress = (done, all) => (all === null ? "–" : withBar(`${number(done)} of ${number(all)}`, done, all, GREEN));
    const rows = largest.map((epic) => [
      issueName(epic), progress(epic.done, epic.issues), progress(epic.done_points, epic.points),
    ]);
    return {
      sentence: `${counted(total, "open epic")} with issues. Every issue under an epic counts, at any depth and in any project.`,
      tables: [table([total > rows.length ? `The ${rows.length} largest` : "Epic", "Issues done", "Points done"], rows)],
    };
  },

  velocity({ latest, unit, by_week: byWeek }) {
    const colors = { committed: GREY, added: ORANGE, completed: GREEN };
    const most = Math.max(...latest.flatMap((sprint) => Object.keys(colors).map((outcome) => sprint[outcome])));
    const rows = latest.map((sprint) => [
      byWeek ? date(sprint.day) : [sprint.name ?? "", element("small", {}, date(sprint.day))],
      ...Object.entries(colors).map(([outcome, color]) => withBar(number(sprint[outcome]), sprint[outcome], most, color)),
    ]);
    const completed = latest.map((sprint) => sprint.completed).filter((amount) => amount !== null);
    const average = completed.length ? ` These completed ${number(mean(completed))} on average.` : "";
    const what = unit === "points" ? "Story points" : "Issues";
    return {
      sentence: byWeek ? `${what} of all sprints, by the week in which they ended.` : `${what} of the latest sprints.${average}`,
      tables: [table([byWeek ? "Week of" : "Sprint", "Committed", "Added", "Completed"], rows.reverse())],
    };
  },
};

const WITHOUT_NUMBERS = {
  cumulative_flow: "There are no issues.",
  throughput: "There are no issues.",
  cycle_times: "No issue went from in progress to done in this period.",
  finished_work: "No issue was finished in this period.",
  ageing_work: "No issue is in progress.",
  epics: "No open epic with issues under it is among the chosen issues.",
  velocity: "No sprint was completed in this period.",
};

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
