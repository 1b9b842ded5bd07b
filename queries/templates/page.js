// Sorts tables, moves through charts by the arrow keys, and unfolds what a link or a printer needs.
"use strict";

for (const table of /** @type {NodeListOf<HTMLTableElement>} */ (document.querySelectorAll("table.sortable"))) {
  const headings = Array.from(table.rows[0].cells);
  headings.forEach((heading, column) =>
    heading.addEventListener("click", () => {
      // Figures start with the largest, and names with A.
      const now = heading.getAttribute("aria-sort");
      const descends = now ? now === "ascending" : column > 0;
      for (const other of headings) other.removeAttribute("aria-sort");
      heading.setAttribute("aria-sort", descends ? "descending" : "ascending");
      const lines = Array.from(table.tBodies[0].rows).sort((a, b) => {
        const [own, other] = [a.cells[column], b.cells[column]];
        const order = own.dataset.number
          ? Number(own.dataset.number) - Number(other.dataset.number)
          : (own.textContent ?? "").localeCompare(other.textContent ?? "");
        return descends ? -order : order;
      });
      table.tBodies[0].append(...lines);
    }),
  );
}

// A chart may have hundreds of links, so it is only one stop for the Tab key.
for (const chart of /** @type {NodeListOf<HTMLElement>} */ (document.querySelectorAll(".chart"))) {
  const links = /** @type {HTMLElement[]} */ (Array.from(chart.querySelectorAll("a[href]")));
  links.forEach((link, index) => (link.tabIndex = index === 0 ? 0 : -1));
  chart.addEventListener("keydown", (event) => {
    const step = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1 }[event.key];
    const index = links.findIndex((link) => link === event.target);
    const next = step && !event.altKey ? links[index + step] : undefined;
    if (next) {
      event.preventDefault();
      [links[index].tabIndex, next.tabIndex] = [-1, 0];
      next.focus();
    }
  });
}

for (const link of /** @type {NodeListOf<HTMLAnchorElement>} */ (document.querySelectorAll("a[href^='#run-']"))) {
  link.addEventListener("click", () => document.querySelector(`details${link.hash}`)?.setAttribute("open", ""));
}

window.addEventListener("beforeprint", () => {
  const folded = document.querySelectorAll("details.unfolds:not([open])");
  folded.forEach((it) => it.setAttribute("open", ""));
  window.addEventListener("afterprint", () => folded.forEach((it) => it.removeAttribute("open")), { once: true });
});
