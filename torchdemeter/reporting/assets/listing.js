// A table on the page, which can be sorted, paged, saved and worked by keyboard. Labels enter only as textContent.
"use strict";

const SCREEN = document.body.dataset.screen;
const find = (selector, within = document) => within.querySelector(selector);
const counted = (count) => count.toLocaleString("en");
const fileName = (title) => `${SCREEN.slice(0, 60)} ${title}`.replace(/[^\p{L}\p{N}]+/gu, "-").replace(/^-|-$/g, "");

function element(tag, text = "", properties = {}) {
  return Object.assign(document.createElement(tag), { textContent: text }, properties);
}

// A rate is rounded up, so that one over a cut-off never looks as if it met it.
function shown(value, digits) {
  if (typeof value === "boolean") return value ? "yes" : "";
  if (value == null || digits == null) return value ?? "";
  if (digits === "%") return `${(100 * value).toFixed(1)}%`;
  if (digits === 0 || Math.abs(value) >= 100) return counted(Math.round(value));
  if (digits !== "p") return value.toFixed(digits).replace(/^-([0.]+)$/, "$1");
  let rate = Number(value.toPrecision(2));
  if (rate < value) rate += 10 ** (Math.floor(Math.log10(rate)) - 1);
  return rate > 0 && rate < 0.001 ? rate.toExponential(1) : rate ? rate.toPrecision(2) : "0";
}

class Listing {
  // `onChoose` gets the record of the chosen row, or null. Without it no row is chosen.
  constructor(place, pageRows, onChoose) {
    Object.assign(this, { place, pageRows, onChoose, order: null, record: null });
    find(".previous", place).onclick = () => this.turn(this.first - pageRows);
    find(".next", place).onclick = () => this.turn(this.first + pageRows);
    find(".download", place).onclick = () => this.download();
    find(".copy", place).onclick = () => this.copy();
  }

  // Lists `rows` of `table`. `regroup` has the last word on their order. Of rows in sight, one like `wanted` is chosen.
  list(layout, table, rows, { name, regroup = (sorted) => sorted, wanted }) {
    Object.assign(this, { layout, table, given: rows, name, regroup });
    const explained = layout.fields.filter(({ about }) => about);
    find("dl", this.place).replaceChildren(
      ...explained.flatMap((own) => [element("dt", own.title), element("dd", own.about)]),
    );
    find("details", this.place).hidden = !explained.length;
    this.sort(wanted);
  }

  // The reader's order holds in every table that has its column.
  sort(wanted) {
    const kept = this.layout.fields.some(({ key }) => key === this.order?.replace(/^-/, ""));
    const { order, last } = this.layout;
    this.sortedBy = kept ? this.order : order[0];
    this.rows = this.regroup(this.table.sort(this.given, [kept ? this.order : last, ...order].filter(Boolean)));
    this.turn(0, wanted);
  }

  turn(first, wanted = this.identity()) {
    const { fields } = this.layout;
    const rows = this.rows.subarray(first, first + this.pageRows);
    const grid = find("table", this.place);
    grid.replaceChildren();
    grid
      .createTHead()
      .insertRow()
      .append(...fields.map((field, index) => this.heading(field, index)));
    const body = grid.createTBody();
    for (const row of rows) {
      const line = body.insertRow();
      for (const { key, digits } of fields) {
        const text = shown(this.table.columns[key].at(row), digits);
        line.append(element("td", text, digits == null ? { title: text } : { className: "number" }));
      }
      if (!this.onChoose) continue;
      line.tabIndex = -1;
      line.onclick = () => this.choose(row);
      line.onkeydown = (event) => this.press(event, row);
    }
    this.first = first;
    const paged = this.rows.length > this.pageRows;
    const span = paged ? `${counted(first + 1)} to ${counted(first + rows.length)} of ` : "";
    const total = `${span}${counted(this.rows.length)} row${this.rows.length === 1 ? "" : "s"}`;
    find(".count", this.place).textContent = rows.length ? total : "No rows";
    Object.assign(find(".previous", this.place), { hidden: !paged, disabled: first === 0 });
    Object.assign(find(".next", this.place), { hidden: !paged, disabled: first + rows.length >= this.rows.length });
    find(".copy", this.place).textContent = "Copy names";
    if (this.onChoose) this.choose(this.like(wanted, rows) ?? rows[0]);
  }

  heading({ key, title, digits, about }, index) {
    const heading = element("th", "", { className: digits == null ? "" : "number", title: about, scope: "col" });
    const [ascending, descending] = [key, `-${key}`].map((order) => order === this.sortedBy);
    if (ascending || descending) heading.setAttribute("aria-sort", ascending ? "ascending" : "descending");
    heading.append(element("button", title));
    heading.onclick = () => {
      this.order = ascending ? `-${key}` : key;
      this.sort();
      find("table", this.place).rows[0].cells[index].firstChild.focus();
    };
    return heading;
  }

  identity() {
    return this.record && Object.fromEntries(this.layout.identity.map((key) => [key, this.record[key]]));
  }

  // The first of `rows` with the `wanted` values, of those that it gives and this table has.
  like(wanted, rows) {
    const known = Object.entries(wanted ?? {}).filter(
      ([key, value]) => value !== undefined && key in this.table.columns,
    );
    return known.length ? this.table.where(Object.fromEntries(known), rows)[0] : undefined;
  }

  // Turns to the row like `wanted`, and says whether there is one.
  reveal(wanted) {
    const index = this.rows.indexOf(this.like(wanted, this.rows));
    if (index >= 0) this.turn(index - (index % this.pageRows), wanted);
    return index >= 0;
  }

  // Only the chosen row is a stop for Tab, which so leaves the table in one step.
  choose(row) {
    const lines = find("tbody", this.place).rows;
    for (const line of this.place.querySelectorAll(".chosen")) Object.assign(line, { className: "", tabIndex: -1 });
    this.record = row === undefined ? null : this.table.record(row);
    if (this.record) {
      const line = Object.assign(lines[this.rows.indexOf(row, this.first) - this.first], {
        className: "chosen",
        tabIndex: 0,
      });
      const box = find(".scrolls", this.place);
      const hidden =
        line.offsetTop < box.scrollTop + line.offsetHeight ||
        line.offsetTop + line.offsetHeight > box.scrollTop + box.clientHeight;
      if (hidden) box.scrollTop = line.offsetTop - box.clientHeight / 2;
    }
    this.onChoose(this.record);
  }

  // Every other key is left to the browser.
  press(event, row) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    const index = this.rows.indexOf(row, this.first) + step;
    if (event.ctrlKey || event.metaKey || event.altKey || event.shiftKey || !(index in this.rows)) return;
    event.preventDefault();
    if (index < this.first || index >= this.first + this.pageRows) this.turn(this.first + step * this.pageRows);
    this.choose(this.rows[index]);
    find(".chosen", this.place).focus();
  }

  download() {
    const href = URL.createObjectURL(new Blob([this.table.csv(this.rows, this.layout.saved)], { type: "text/csv" }));
    element("a", "", { href, download: `${fileName(this.name)}.csv` }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  }

  async copy() {
    const column = this.table.columns[this.layout.fields[0].key];
    const names = new Set(Array.from(this.rows, (row) => column.at(row)).filter(Boolean));
    const copied = navigator.clipboard?.writeText([...names].join("\n")) ?? Promise.reject();
    const outcome = await copied.then(
      () => `Copied ${counted(names.size)}`,
      () => "The browser refused to copy",
    );
    find(".copy", this.place).textContent = outcome;
  }
}
