// Filters the table of residue. The page's address holds the whole state of the filter, and both the
// controls and the rows are drawn from it, so they agree after Back, Forward and a reload.
"use strict";
{
  const FIRST_ROWS = 100;
  const MORE_ROWS = 2000;

  const byId = (/** @type {string} */ id) => /** @type {HTMLElement} */ (document.getElementById(id));
  const section = byId("rows");
  const form = /** @type {HTMLFormElement} */ (byId("filter"));
  const control = (/** @type {string} */ name) => /** @type {HTMLInputElement} */ (form.elements.namedItem(name));
  const links = /** @type {HTMLAnchorElement[]} */ (Array.from(document.querySelectorAll("a[data-rows]")));
  const runs = /** @type {HTMLElement[]} */ (Array.from(section.querySelectorAll("[data-run]")));
  const rows = runs.flatMap((run) =>
    Array.from(run.querySelectorAll("details"), (element) => ({
      element,
      id: Number(element.id.slice("row-".length)),
      run: run.dataset.run ?? "",
      snapshot: element.dataset.snapshot ?? "",
      who: element.dataset.who ?? "",
      holder: element.querySelector(".holder")?.textContent ?? "",
      matters: element.matches(".readable, .fails"),
    })),
  );
  const total = runs.reduce((sum, run) => sum + Number(run.dataset.leftOut), rows.length);
  let limit = FIRST_ROWS;

  /** @type {(name: string, values: string[]) => void} */
  const offer = (name, values) => {
    for (const value of new Set(values)) control(name).append(new Option(value, value));
  };
  offer("run", runs.map((run) => run.dataset.run ?? ""));
  offer("snapshot", [...rows].sort((a, b) => a.id - b.id).map((row) => row.snapshot));
  // `kernel` picks all of the kernel's rows, and `kernel tty` only some.
  offer("holder", rows.flatMap((row) => [row.who, row.holder]).sort());

  /** An address such as `#row-7` picks that one row. */
  const readState = () => {
    const single = /^#row-(\d+)$/.exec(location.hash);
    if (single) return new URLSearchParams({ row: single[1], all: "1" });
    return new URLSearchParams(location.hash.split("?").slice(1).join("?"));
  };

  /** @type {(state: URLSearchParams) => { label: string, ids: Set<number> } | undefined} */
  const pickOf = (state) => {
    if (state.has("row")) return { label: "the link", ids: new Set([Number(state.get("row"))]) };
    const link = state.has("pick") ? links[Number(state.get("pick"))] : undefined;
    if (!link) return undefined;
    const ids = new Set();
    for (const range of (link.dataset.rows ?? "").split(" ")) {
      const [first, last = first] = range.split("-").map(Number);
      for (let id = first; id <= last; id++) ids.add(id);
    }
    return { label: link.dataset.label ?? `the mark for ${link.title}`, ids };
  };

  /** @type {(number: number) => string} */
  const inRows = (number) => `${number} ${number === 1 ? "row" : "rows"}`;

  /** @type {(pick: { label: string, ids: Set<number> }) => string} */
  const describe = ({ label, ids }) => {
    const absent = new Set(ids);
    for (const row of rows) absent.delete(row.id);
    const text = `Picked by ${label}: ${inRows(ids.size)}.`;
    const [example] = absent;
    return absent.size === 0
      ? text
      : `${text} This page has no room for ${absent.size} of them; see the store, as with "linger why ${example}".`;
  };

  const draw = () => {
    const state = readState();
    for (const name of ["words", "run", "snapshot", "holder"]) {
      const value = state.get(name) ?? "";
      // Setting the same text again would move the caret.
      if (control(name).value !== value) control(name).value = value;
      if (control(name).value !== value) control(name).value = "";
    }
    control("recoverable").checked = !state.has("all");
    control("deep").checked = state.has("deep");

    const [run, snapshot, holder] = ["run", "snapshot", "holder"].map((name) => control(name).value);
    const words = control("words").value.toLowerCase().split(/\s+/).filter(Boolean);
    const [isDeep, takesAll, pick] = [state.has("deep"), state.has("all"), pickOf(state)];
    const hasWords = (/** @type {Element} */ element) => {
      const text = ((isDeep ? element : element.firstElementChild)?.textContent ?? "").toLowerCase();
      return words.every((word) => text.includes(word));
    };
    const matching = rows.filter(
      (row) =>
        (takesAll || row.matters) &&
        (!pick || pick.ids.has(row.id)) &&
        (!run || run === row.run) &&
        (!snapshot || snapshot === row.snapshot) &&
        (!holder || holder === row.who || holder === row.holder) &&
        (words.length === 0 || hasWords(row.element)),
    );
    const shown = new Set(matching.slice(0, limit));
    for (const row of rows) {
      if (row.element.hidden === shown.has(row)) row.element.hidden = !shown.has(row);
    }
    if (pick && matching.length === 1) matching[0].element.open = true;

    const rest = matching.length - shown.size;
    const conditions = [
      takesAll ? "" : "recoverable or failing",
      run && `run ${run}`,
      snapshot && `snapshot ${snapshot}`,
      holder && `holder ${holder}`,
      words.length > 0 && `with "${words.join(" ")}"`,
    ].filter(Boolean);
    byId("count").textContent =
      `${matching.length} of ${inRows(total)}` +
      (conditions.length > 0 ? ` (${conditions.join(", ")})` : "") +
      (rest > 0 ? `; the first ${shown.size} are shown` : "");
    byId("more").hidden = rest === 0;
    byId("more").textContent = `Show ${rest > MORE_ROWS ? `${MORE_ROWS} more` : `the other ${inRows(rest)}`}`;
    byId("picked").hidden = !pick;
    byId("picked").children[0].textContent = pick ? describe(pick) : "";
  };

  /** @type {(state: URLSearchParams, isNewEntry: boolean) => void} */
  const go = (state, isNewEntry) => {
    const hash = `#rows?${state}`;
    if (isNewEntry && hash !== location.hash) history.pushState(null, "", hash);
    else history.replaceState(null, "", hash);
    limit = FIRST_ROWS;
    draw();
  };

  const reach = () => {
    section.scrollIntoView();
    byId("picked").querySelector("button")?.focus({ preventScroll: true });
  };

  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("input", () => {
    const state = readState();
    /** @type {(name: string, value: string | false) => void} */
    const put = (name, value) => (value ? state.set(name, value) : state.delete(name));
    for (const name of ["words", "run", "snapshot", "holder"]) put(name, control(name).value);
    put("all", !control("recoverable").checked && "1");
    put("deep", control("deep").checked && "1");
    go(state, false);
  });

  links.forEach((link, index) => {
    link.href = `#rows?pick=${index}&all=1`;
    link.addEventListener("click", (event) => {
      if (event.ctrlKey || event.metaKey || event.shiftKey) return;
      event.preventDefault();
      go(new URLSearchParams(link.hash.split("?")[1]), true);
      reach();
    });
  });
  byId("picked").querySelector("button")?.addEventListener("click", () => {
    go(new URLSearchParams(), true);
    control("words").focus();
  });
  byId("more").addEventListener("click", () => {
    limit += MORE_ROWS;
    draw();
  });

  byId("to-filter").addEventListener("click", (event) => {
    event.preventDefault();
    section.scrollIntoView();
    control("words").focus({ preventScroll: true });
  });
  document.addEventListener("keydown", (event) => {
    if (event.key === "/" && !(event.target instanceof Element && event.target.matches("input, select"))) {
      event.preventDefault();
      byId("to-filter").click();
    }
  });

  window.addEventListener("hashchange", () => {
    limit = FIRST_ROWS;
    draw();
    if (location.hash.startsWith("#row-")) reach();
  });
  window.addEventListener("pageshow", draw);
  draw();
  if (/^#row(-|s\?)/.test(location.hash)) reach();
}
