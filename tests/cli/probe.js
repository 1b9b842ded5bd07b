// Uses the report as a reader would, and leaves what it saw in `window.seen`.
"use strict";
{
  const all = (selector) => Array.from(document.querySelectorAll(selector));
  const shown = (selector) => all(selector).filter((it) => it.getBoundingClientRect().width > 0);
  const rowsWith = (name, value) => {
    const control = document.querySelector(`[name="${name}"]`);
    const set = (value) => {
      control.value = value;
      control.dispatchEvent(new Event("input", { bubbles: true }));
    };
    set(value);
    const ids = shown("details").map((row) => row.id);
    set("");
    return ids.sort();
  };
  const inHex = (text) => Array.from(text, (it) => it.charCodeAt(0).toString(16)).join("");

  document.querySelector("#row-2 summary").click();
  window.seen = {
    title: document.title,
    scripts: document.scripts.length,
    loaded: all("[src], link, [href]:not([href^='#'])").length,
    holder: inHex(document.querySelector("#row-2 .holder").textContent),
    bars: shown(".timeline .bar").length,
    nodes: shown(".graph .node").length,
    edges: all(".graph path").length,
    cells: shown(".memory .cell").length,
    columns: new Set(shown(".timeline").map((it) => it.getBoundingClientRect().left)).size,
    changes: all(".changes b").map((it) => it.textContent),
    rows: rowsWith("words", ""),
    byFunction: rowsWith("words", "STRDUP main"),
    bySnapshot: rowsWith("snapshot", "before"),
    stack: all("details[open] li code").map((it) => it.textContent),
  };
}
