// Sorts and filters the tables, and draws the chart of slices from its table.
// Users' text is only ever read and written as textContent.
(() => {
  "use strict";
  const CHART_ROWS = 12;
  const collator = new Intl.Collator(undefined, { numeric: true });
  const template = (id) => document.getElementById(id).content.firstElementChild;
  const nameOf = (row) => row.cells[0].textContent;

  function numbersOf(row, column) {
    const parts = row.cells[column].dataset.v.split(",");
    const [value, baseline, lower, upper] = [0, 1, 2, 3].map((i) => parseFloat(parts[i]));
    return { value, baseline, lower, upper };
  }

  function sortRows(table, rows, column, ascending) {
    const keyed = rows.map((row) => ({
      row,
      key: column ? numbersOf(row, column).value : nameOf(row),
    }));
    const sign = ascending ? 1 : -1;
    keyed.sort(({ key: a }, { key: b }) => {
      if (!column) return sign * collator.compare(a, b);
      // What has no number goes last, in either direction.
      if (isNaN(a) || isNaN(b)) return isNaN(a) - isNaN(b);
      return sign * ((a > b) - (a < b));
    });
    for (const header of table.tHead.rows[0].cells) header.removeAttribute("aria-sort");
    table.tHead.rows[0].cells[column].setAttribute("aria-sort", ascending ? "ascending" : "descending");
    return keyed.map(({ row }) => row);
  }

  // A slice that failed a threshold is shown however small it is.
  const isSmall = (row, fewest) => Number(row.dataset.n) < fewest && !row.classList.contains("flagged");

  // Shows the rows that have `wanted` in their name. First come those that are called just that.
  function showRows(table, rows, wanted, fewest) {
    const isExact = (name) => [name, ...name.split(", ").flatMap((pair) => [pair, pair.replace(/^.*?=/, "")])].includes(wanted);
    const [exact, others] = [[], []];
    for (const row of rows) {
      const name = nameOf(row).trim().toLowerCase();
      row.hidden = !name.includes(wanted) || (isSmall(row, fewest) && !(wanted && isExact(name)));
      (wanted && isExact(name) ? exact : others).push(row);
    }
    table.tBodies[0].replaceChildren(...exact, ...others);
    table.parentElement.scrollTop = 0;
  }

  function axisFor(numbers, steps) {
    const finite = numbers.filter(Number.isFinite);
    let low = finite.length ? Math.min(...finite) : 0;
    let high = finite.length ? Math.max(...finite) : 1;
    if (high - low <= 1e-9 * Math.abs(high)) [low, high] = [Math.min(low, 0), Math.max(high, 0)];
    if (low === high) high = 1;
    const rough = (high - low) / steps;
    const power = 10 ** Math.floor(Math.log10(rough));
    const step = [1, 2, 5, 10].map((n) => n * power).find((n) => n >= rough * 0.999);
    const first = Math.floor(low / step + 1e-6);
    const last = Math.ceil(high / step - 1e-6);
    return {
      ticks: Array.from({ length: last - first + 1 }, (_, i) => (first + i) * step),
      at: (value) => `${(100 * (value / step - first)) / (last - first)}%`,
    };
  }

  function tickText(tick) {
    const size = Math.abs(tick);
    const notation = size >= 1e15 || (size && size < 1e-5) ? "scientific" : size >= 1e6 ? "compact" : "standard";
    return tick.toLocaleString("en", { maximumSignificantDigits: 10, notation });
  }

  function addChartRow(plot, axis, name, figure) {
    const row = plot.appendChild(template("chart-row").cloneNode(true));
    const [label, svg, value] = row.children;
    label.textContent = label.title = name;
    value.textContent = figure;
    const shape = (tag, attributes) => {
      const element = svg.appendChild(template("chart-shapes").querySelector(tag).cloneNode());
      for (const [key, each] of Object.entries(attributes)) element.setAttribute(key, each);
      return element;
    };
    const line = (kind, from, to, y1, y2) =>
      Number.isFinite(from + to) && shape("line", { class: kind, x1: axis.at(from), x2: axis.at(to), y1, y2 });
    return {
      upright: (kind, x, inset = 0) => line(kind, x, x, inset, 26 - inset),
      span: (kind, from, to) => line(kind, from, to, 13, 13),
      dot: (kind, x, r) => Number.isFinite(x) && shape("circle", { class: kind, cx: axis.at(x), cy: 13, r }),
      text: (x) => (shape("text", { x: axis.at(x), y: 16 }).textContent = tickText(x)),
    };
  }

  function drawChart(chart, table) {
    const column = Number(chart.querySelector("select").value);
    const rows = [...table.tBodies[0].rows].filter((row) => !row.hidden);
    const points = rows.map((row) => numbersOf(row, column));
    const overall = table.tFoot ? numbersOf(table.tFoot.rows[0], column).value : NaN;
    const about = chart.querySelector("select").selectedOptions[0].dataset;
    const bounds = about.bounds.split(",").filter(Boolean).map(Number);
    // The overall count is a total, not something to compare a slice with.
    const reference = "count" in about ? NaN : overall;
    const drawn = points.slice(0, CHART_ROWS);
    const extent = [reference, ...points.map((point) => point.value), ...drawn.flatMap(Object.values)];
    const axis = axisFor(extent, window.innerWidth < 600 ? 3 : 7);
    // A threshold far from every slice would squeeze the chart, so it does not stretch the axis.
    const nearBounds = bounds.filter((bound) => bound >= axis.ticks[0] && bound <= axis.ticks.at(-1));
    chart.querySelector(".threshold").hidden = !nearBounds.length;
    const plot = chart.querySelector(".plot");
    plot.replaceChildren();

    const addTrack = (name, figure) => {
      const track = addChartRow(plot, axis, name, figure);
      for (const tick of axis.ticks) track.upright("grid", tick);
      track.upright("rule", reference);
      for (const bound of nearBounds) track.upright("bound", bound);
      return track;
    };
    drawn.forEach((point, index) => {
      const cell = rows[index].cells[column];
      const track = addTrack(nameOf(rows[index]), cell.firstChild.textContent.trim());
      track.span("range", point.lower, point.upper);
      track.span("link", point.baseline, point.value);
      track.dot("old", point.baseline, 4);
      track.dot(cell.classList.contains("failed") ? "bad" : "new", point.value, 5);
    });
    const isCut = rows.length > drawn.length;
    if (isCut) {
      const track = addTrack(`All ${rows.length.toLocaleString("en")}`, "");
      for (const point of points) track.upright("tick", point.value, 6);
    }
    axis.ticks.forEach(addChartRow(plot, axis, "", "").text);
    chart.querySelector("figcaption").textContent = isCut
      ? `The first ${CHART_ROWS} rows of the table. Sort or search it to see others.`
      : "";
  }

  for (const section of document.querySelectorAll("[data-table]")) {
    const table = section.querySelector("table");
    const chart = section.querySelector(".chart");
    const metric = section.querySelector("select");
    const search = section.querySelector("input[type=search]");
    const fewest = section.querySelector(".fewest input");
    let rows = [...table.tBodies[0].rows];
    const redraw = () => {
      const least = Number(fewest?.value);
      showRows(table, rows, search?.value.trim().toLowerCase() ?? "", least);
      const small = rows.filter((row) => row.hidden && isSmall(row, least)).length;
      if (fewest) section.querySelector("output").value = small ? `${small.toLocaleString("en")} smaller ${small > 1 ? "are" : "is"} hidden.` : "";
      section.querySelector(".empty").hidden = rows.some((row) => !row.hidden);
      if (chart) drawChart(chart, table);
    };
    // After Back, a browser may have restored or emptied the controls without an event.
    window.addEventListener("pageshow", redraw);

    table.tHead.addEventListener("click", (event) => {
      const header = event.target.closest("th");
      if (!header) return;
      rows = sortRows(table, rows, header.cellIndex, header.getAttribute("aria-sort") !== "ascending");
      if (metric && header.cellIndex) metric.value = header.cellIndex;
      redraw();
    });

    for (const control of [search, fewest?.parentElement].filter(Boolean)) {
      control.hidden = false;
      control.addEventListener("input", redraw);
    }

    if (chart) {
      // Where the chart cannot hold every slice, it starts with the worst.
      const choose = () => {
        if (rows.length > CHART_ROWS) {
          rows = sortRows(table, rows, Number(metric.value), metric.selectedOptions[0].dataset.direction > 0);
        }
        redraw();
      };
      metric.value = (metric.querySelector("option:not([data-count])") ?? metric.options[0]).value;
      metric.addEventListener("change", choose);
      chart.hidden = false;
      choose();
      // If no slice is large enough to judge, the worst are only noise. The largest come first.
      if (fewest?.defaultValue === "0" && rows.length > CHART_ROWS) {
        const rank = (row) => (row.classList.contains("flagged") ? Number.MAX_SAFE_INTEGER : Number(row.dataset.n));
        rows.sort((a, b) => rank(b) - rank(a));
        table.querySelector("[aria-sort]").removeAttribute("aria-sort");
        redraw();
      }
    }
  }
})();
