// Says how many of a table's columns and rows are out of sight. A phone shows no scroll bar.
(() => {
  "use strict";
  const more = (count, noun, where) => (count ? [`${count.toLocaleString("en")} more ${noun}${count > 1 ? "s" : ""} ${where}`] : []);

  for (const box of document.querySelectorAll(".scroll")) {
    const cue = document.createElement("p");
    cue.className = "cue quiet";
    box.after(cue);
    const update = () => {
      const { right, bottom } = box.getBoundingClientRect();
      const floor = bottom - (box.querySelector("tfoot")?.offsetHeight ?? 0);
      const past = (selector, side, edge) =>
        [...box.querySelectorAll(selector)].filter((each) => each.getBoundingClientRect()[side] > edge + 1).length;
      cue.textContent = [
        ...more(past("thead th", "right", right), "column", "→"),
        ...more(past("tbody tr, :scope > li", "bottom", floor), "row", "↓"),
      ].join(" · ");
    };
    box.addEventListener("scroll", update, { passive: true });
    box.closest("section").addEventListener("input", update);
    new ResizeObserver(update).observe(box);
    update();
  }
})();
