"use strict";
// Sorting and filtering only. Without this script the page is complete, in rank order.

function sortBy(header) {
  const current = header.getAttribute("aria-sort");
  const flipped = current === "ascending" ? "descending" : "ascending";
  const direction = current ? flipped : header.dataset.first || "descending";
  for (const other of header.parentElement.cells) other.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", direction);

  const sign = direction === "ascending" ? 1 : -1;
  const body = header.closest("table").tBodies[0];
  const rows = [...body.rows].sort((first, second) => {
    const [a, b] = [first, second].map((row) => row.cells[header.cellIndex]);
    if (a.tagName === "TH") return sign * first.dataset.name.localeCompare(second.dataset.name);
    const [x, y] = [a, b].map((cell) => Number(cell.dataset.value));
    // A missing value goes last in either direction.
    if (Number.isNaN(x) || Number.isNaN(y)) return Number.isNaN(x) - Number.isNaN(y);
    return sign * (x - y);
  });
  body.append(...rows);
}

function applyFilters({ search, kind, size, language }) {
  const [smallest, largest] = size.value.split(" ").map(Number);
  const wanted = search.value.trim().toLowerCase();
  for (const item of document.querySelectorAll("[data-name]")) {
    const { name, kind: itsKind, size: itsSize } = item.dataset;
    const matches =
      name.toLowerCase().includes(wanted) &&
      (!kind.value || itsKind === kind.value) &&
      smallest <= Number(itsSize) &&
      Number(itsSize) < largest;
    item.toggleAttribute("hidden", !matches);
  }
  for (const section of document.querySelectorAll("[data-language]")) {
    section.hidden = Boolean(language.value) && section.dataset.language !== language.value;
    const empty = section.querySelector("[data-empty]");
    if (empty) empty.hidden = Boolean(section.querySelector("tr[data-name]:not([hidden])"));
  }
}

for (const header of document.querySelectorAll(".board thead th")) {
  const button = document.createElement("button");
  button.textContent = header.textContent;
  header.replaceChildren(button);
  header.addEventListener("click", () => sortBy(header));
}

const form = document.querySelector(".filters");
form.hidden = false;
form.addEventListener("input", () => applyFilters(form.elements));
form.addEventListener("submit", (event) => event.preventDefault());
applyFilters(form.elements);
