// Shows the view that a card's controls name. Python has computed every view.
"use strict";

const CONFIG = { displayModeBar: false, responsive: true, typesetMath: false };

// Plotly does not follow the paper's width, so a wider chart is drawn again for printing.
const PRINT_WIDTH = 620;

function show(card, widest = Infinity) {
  let place = 0;
  for (const control of card.querySelectorAll("select, input")) {
    const options = control.options ?? JSON.parse(control.dataset.options);
    place = place * options.length + Number(control.value);
    if (control.type === "range") {
      control.parentElement.querySelector("strong").textContent = options[control.value];
      control.ariaValueText = options[control.value];
    }
  }
  const views = [...card.querySelectorAll(".view")];
  views.forEach((view, at) => (view.hidden = at !== place));
  card.querySelectorAll(".js-plotly-plot").forEach((chart) => Plotly.purge(chart));
  for (const chart of views[place]?.querySelectorAll(".chart") ?? []) {
    const { data, layout } = JSON.parse(chart.dataset.chart);
    if (chart.clientWidth > widest) layout.width = widest;
    Plotly.newPlot(chart, data, layout, CONFIG);
  }
}

for (const card of document.querySelectorAll(".card")) {
  card.addEventListener("input", () => show(card));
  addEventListener("beforeprint", () => show(card, PRINT_WIDTH));
  addEventListener("afterprint", () => show(card));
  show(card);
}
