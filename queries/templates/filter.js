// Filters each table of residue, and opens the row that a link names.
"use strict";

/**
 * @param {Element} section
 * @returns {void}
 */
function filter(section) {
  /** @type {(name: string) => HTMLInputElement} */
  const control = (name) => /** @type {HTMLInputElement} */ (section.querySelector(`[name="${name}"]`));
  const wanted = control("words").value.toLowerCase().split(/\s+/);
  const [snapshot, onlyReadable] = [control("snapshot").value, control("readable").checked];
  const rows = Array.from(section.querySelectorAll("details"));
  for (const row of rows) {
    const text = (row.textContent ?? "").toLowerCase();
    row.hidden =
      (onlyReadable && !row.classList.contains("readable")) ||
      (snapshot !== "" && snapshot !== row.dataset.snapshot) ||
      !wanted.every((word) => text.includes(word));
  }
  control("count").value = `${rows.filter((row) => !row.hidden).length} of ${rows.length} rows`;
}

/** @returns {void} */
function openLinkedRow() {
  const row = document.getElementById(location.hash.slice(1));
  if (row instanceof HTMLDetailsElement) {
    row.hidden = false;
    row.open = true;
    row.scrollIntoView({ block: "center" });
  }
}

for (const section of document.querySelectorAll("section.rows")) {
  section.addEventListener("input", () => filter(section));
  filter(section);
}
window.addEventListener("hashchange", openLinkedRow);
openLinkedRow();
