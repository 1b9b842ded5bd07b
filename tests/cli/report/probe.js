// Tells the tests what a reader of the page would see.
"use strict";
{
  const shown = (selector) =>
    Array.from(document.querySelectorAll(selector)).filter((it) => it.checkVisibility());
  const middle = (element) => {
    element.scrollIntoView({ block: "center" });
    const box = element.getClientRects()[0];
    return [box.left + box.width / 2, box.top + box.height / 2];
  };
  const errors = [];
  addEventListener("error", (event) => errors.push(event.message));

  window.probe = {
    errors,
    shown,
    texts: (selector) => shown(selector).map((it) => it.innerText.replace(/\s+/g, " ").trim()),
    rows: () => shown(".rows details").map((it) => Number(it.id.slice(4))).sort((a, b) => a - b),
    aim: (selector) => middle(shown(selector)[0]),
    isInView: (selector) => {
      const box = shown(selector)[0].getBoundingClientRect();
      return box.top >= 0 && box.top < innerHeight;
    },
    /** The number of elements whose middle a click would miss. */
    covered: (selector) => shown(selector).filter((it) => !it.contains(document.elementFromPoint(...middle(it)))).length,
    /** The texts that are cut off, reach beyond the window, or are squeezed to a few letters a line. */
    unreadable: (selector) =>
      shown(selector)
        .filter((it) => {
          const box = it.getBoundingClientRect();
          const isSqueezed = box.width < Math.min(120, 4 * it.textContent.length);
          return it.scrollWidth > Math.ceil(box.width) || box.right > innerWidth || isSqueezed;
        })
        .map((it) => it.textContent),
    controls: () =>
      Object.fromEntries(
        Array.from(document.forms.filter.elements, (it) => [it.name, it.type === "checkbox" ? it.checked : it.value]),
      ),
    choose: (name, value) => {
      const control = document.forms.filter.elements[name];
      control.value = value;
      if (control.value !== value) throw new Error(`${name} does not offer ${value}`);
      control.dispatchEvent(new Event("input", { bubbles: true }));
    },
    travel: (steps) =>
      new Promise((resolve) => {
        addEventListener("hashchange", () => setTimeout(resolve), { once: true });
        history.go(steps);
      }),
  };
}
