// Moves the threshold of a confusion matrix, and chooses among the tables of rates.
(() => {
  "use strict";
  const share = (part, rest) => part / (part + rest);

  function numbersAt(threshold, [thresholds, truePositives, falsePositives, positives, negatives]) {
    const index = Math.max(0, thresholds.findLastIndex((each) => each <= threshold));
    const [tp, fp] = [truePositives[index], falsePositives[index]];
    const [fn, tn] = [positives - tp, negatives - fp];
    const rates = { precision: share(tp, fp), recall: share(tp, fn), fpr: share(fp, tn) };
    return { counts: { tp, fp, fn, tn }, rates: { ...rates, accuracy: share(tp + tn, fp + fn) } };
  }

  function textOf({ counts, rates }, name) {
    if (name in rates) return isNaN(rates[name]) ? "–" : rates[name].toFixed(4);
    const digits = counts[name] < 1e4 ? { maximumSignificantDigits: 4 } : { maximumFractionDigits: 0 };
    return counts[name].toLocaleString("en", digits);
  }

  for (const section of document.querySelectorAll(".curves")) {
    const stored = Object.fromEntries(Object.entries(section.dataset).map(([k, v]) => [k, JSON.parse(v)]));
    const [left, right, bottom, top] = stored.corners;
    const [slider, field] = section.querySelectorAll("input");
    const thresholds = stored.new[0];
    const show = (threshold) => {
      section.querySelector("output").textContent = threshold;
      slider.setAttribute("aria-valuetext", threshold);
      for (const element of section.querySelectorAll("[data-model]")) {
        const { model, number, across, up } = element.dataset;
        const numbers = numbersAt(threshold, stored[model]);
        if (number) {
          element.textContent = textOf(numbers, number);
        } else {
          element.setAttribute("visibility", isNaN(numbers.rates[up]) ? "hidden" : "visible");
          element.setAttribute("cx", left + (right - left) * numbers.rates[across]);
          element.setAttribute("cy", bottom + (top - bottom) * (numbers.rates[up] || 0));
        }
      }
    };
    const move = () => show((field.value = thresholds[slider.value]));
    slider.addEventListener("input", move);
    field.addEventListener("input", () => {
      const typed = field.valueAsNumber;
      if (isNaN(typed)) return;
      slider.value = Math.max(0, thresholds.findLastIndex((each) => each <= typed));
      // A thousandth that is not stored changes nothing. Any other number has no exact counts.
      const isExact = "thousandths" in field.dataset && typed >= 0 && Number(typed.toFixed(3)) === typed;
      show(isExact ? typed : thresholds[slider.value]);
    });
    slider.hidden = field.hidden = false;
    window.addEventListener("pageshow", move);
  }

  for (const section of document.querySelectorAll("[data-choice]")) {
    const select = section.querySelector("select");
    const tables = [...section.querySelectorAll("[data-table]")];
    const show = () => tables.forEach((table, index) => (table.hidden = index !== select.selectedIndex));
    for (const table of tables) table.querySelector("h3").hidden = true;
    select.addEventListener("change", show);
    window.addEventListener("pageshow", show);
    select.hidden = false;
    show();
  }
})();
