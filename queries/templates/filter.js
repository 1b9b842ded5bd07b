// Filters the table of residue, and opens the row that a link names.
"use strict";

const words = /** @type {HTMLInputElement} */ (document.getElementById("words"));
const snapshot = /** @type {HTMLSelectElement} */ (document.getElementById("snapshot"));
const readable = /** @type {HTMLInputElement} */ (document.getElementById("readable"));
const count = /** @type {HTMLOutputElement} */ (document.getElementById("count"));
const rows = Array.from(document.querySelectorAll("details"));

/** @returns {void} */
function filter() {
  const wanted = words.value.toLowerCase().split(/\s+/);
  for (const row of rows) {
    const text = (row.textContent ?? "").toLowerCase();
    row.hidden =
      (readable.checked && !row.classList.contains("readable")) ||
      (snapshot.value !== "" && snapshot.value !== row.dataset.snapshot) ||
      !wanted.every((word) => text.includes(word));
  }
  count.value = `${rows.filter((row) => !row.hidden).length} of ${rows.length} rows`;
}

/** @returns {void} */
function openLinkedRow() {
  const row = rows.find(({ id }) => `#${id}` === location.hash);
  if (row) {
    row.hidden = false;
    row.open = true;
    row.scrollIntoView({ block: "center" });
  }
}

document.addEventListener("input", filter);
window.addEventListener("hashchange", openLinkedRow);
filter();
openLinkedRow();
