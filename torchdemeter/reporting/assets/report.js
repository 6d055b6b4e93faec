// Draws what Python worked out. Labels reach the page only through textContent, or escaped for Plotly.
"use strict";

const PAGE_ROWS = 15;
const MOST_REAGENTS = 60;
const CONFIG = {
  responsive: true,
  displaylogo: false,
  modeBarButtons: [["toImage", "zoom2d", "pan2d", "resetScale2d"]],
  toImageButtonOptions: { format: "svg" },
};
const find = (selector, within = document) => within.querySelector(selector);
const literal = (label) => label.replace(/[&<>$]/g, (character) => `&#${character.charCodeAt(0)};`);
const breathe = () => new Promise((resolve) => setTimeout(resolve));

function unpack(holder) {
  const text = atob(holder.textContent);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip")));
}

let plotly;
async function draw(place, chart) {
  plotly ??= unpack(find(".plotly")).text().then((code) => document.head.append(element("script", code)));
  await plotly;
  place.style.height = `${chart.layout.height}px`;
  await Plotly.newPlot(place, chart.data, chart.layout, CONFIG);
}

function element(tag, text = "", field = {}) {
  const made = document.createElement(tag);
  made.textContent = text;
  if (field.digits != null) made.className = "number";
  return made;
}

function shown(value, digits) {
  if (value == null || digits == null) return value ?? "";
  if (digits !== "p") return value.toFixed(digits).replace(/^-([0.]+)$/, "$1");
  return value > 0 && value < 0.001 ? value.toExponential(1) : value.toPrecision(2);
}

function fill(table, fields, columns, rows) {
  table.replaceChildren();
  table.createTHead().insertRow().append(...fields.map((field) => element("th", field.title, field)));
  const body = table.createTBody();
  for (const row of rows) {
    const cells = fields.map((field) => element("td", shown(columns[field.key][row], field.digits), field));
    for (const cell of cells) cell.title = cell.textContent;
    body.insertRow().append(...cells);
  }
}

class Explorer {
  constructor(section, layout, shared) {
    Object.assign(this, { section, layout, shared, order: layout.order, doubt: layout.doubt, sign: 1, chosen: null });
    this.search = find("input", section);
    this.view = find("select", section);
    this.search.oninput = () => this.select(true);
    this.view.onchange = () => this.load();
    find("#previous").onclick = () => this.show(this.first - PAGE_ROWS);
    find("#next").onclick = () => this.show(this.first + PAGE_ROWS);
  }

  async load() {
    const index = this.view.selectedIndex;
    const view = await unpack(this.section.querySelectorAll(".view")[index]).json();
    if (index !== this.view.selectedIndex) return;
    this.columns = { ...this.shared, ...view };
    this.fields = this.layout.fields.filter((field) => field.key in this.columns);
    this.texts = this.fields
      .filter((field) => field.digits == null)
      .map((field) => this.columns[field.key].map((text) => text.toLowerCase()));
    this.sort();
  }

  // Blanks come last in either direction.
  sort() {
    const values = this.columns[this.order];
    const collate = new Intl.Collator("en", { numeric: true }).compare;
    const blank = (row) => values[row] === null || values[row] === "";
    const compare = (a, b) => (typeof a === "string" ? collate(a, b) : a - b);
    this.sorted = [...this.texts[0].keys()];
    const byValue = (a, b) => blank(a) - blank(b) || (blank(a) ? 0 : this.sign * compare(values[a], values[b]));
    const doubted = (row) => Boolean(this.columns[this.doubt]?.[row]);
    if (values) this.sorted.sort((a, b) => doubted(a) - doubted(b) || byValue(a, b));
    this.select(false);
  }

  // Commas part several searches. Exact matches come first, so that "MYC" is not lost among its relatives.
  select(anew) {
    const query = this.search.value.toLowerCase().trim();
    const terms = [query, ...query.split(",")].map((term) => term.trim()).filter(Boolean);
    const rank = (row) => {
      if (this.texts.some((texts) => terms.includes(texts[row]))) return 0;
      return this.texts.some((texts) => terms.some((term) => texts[row].includes(term))) ? 1 : 2;
    };
    const ranked = [[], [], []];
    for (const row of this.sorted) ranked[terms.length ? rank(row) : 0].push(row);
    this.rows = ranked[0].concat(ranked[1]);
    if (anew || !this.rows.includes(this.chosen)) this.chosen = this.rows[0] ?? null;
    this.show(0);
    this.detail();
  }

  show(first) {
    this.first = first;
    const table = find("#rows");
    const rows = this.rows.slice(first, first + PAGE_ROWS);
    fill(table, this.fields, this.columns, rows);
    this.fields.forEach(({ key, title }, index) => {
      const heading = table.rows[0].cells[index];
      heading.replaceChildren(element("button", title));
      if (key === this.order) heading.ariaSort = this.sign > 0 ? "ascending" : "descending";
      heading.onclick = () => {
        [this.order, this.sign, this.doubt] = [key, key === this.order ? -this.sign : 1, ""];
        this.sort();
        table.rows[0].cells[index].firstChild.focus();
      };
    });
    rows.forEach((row, index) => {
      const line = table.rows[index + 1];
      line.classList.toggle("chosen", row === this.chosen);
      line.tabIndex = 0;
      line.onkeydown = (event) => event.key === "Enter" && line.click();
      line.onclick = () => {
        find(".chosen", table)?.classList.remove("chosen");
        line.classList.add("chosen");
        this.chosen = row;
        this.detail();
      };
    });
    const [from, to, total] = [first + 1, first + rows.length, this.rows.length].map((n) => n.toLocaleString("en"));
    find("#count").textContent = rows.length ? `${from} to ${to} of ${total}` : "Nothing matches";
    find("#previous").disabled = first === 0;
    find("#next").disabled = first + PAGE_ROWS >= this.rows.length;
  }

  detail() {
    const { columns, layout, chosen } = this;
    const panel = find("#detail");
    panel.hidden = chosen === null || !columns.row;
    if (panel.hidden) return;
    const all = [...columns.row.keys()].filter((reagent) => columns.row[reagent] === chosen);
    const reagents = all.slice(0, MOST_REAGENTS);
    const notes = layout.row_notes
      .filter(({ key }) => columns[key]?.[chosen])
      .map(({ key, title }) => `${title}: ${columns[key][chosen]}`);
    if (all.length > reagents.length) notes.push(`The first ${reagents.length} of ${all.length} reagents are shown.`);
    find("h3", panel).textContent = `${columns[this.fields[0].key][chosen]}: ${this.view.selectedOptions[0].text}`;
    find("#row-notes").textContent = notes.join("\n");
    fill(find("#reagents"), layout.reagent_fields.filter(({ key }) => key in columns), columns, reagents);

    const chart = structuredClone(layout.split);
    chart.layout.height += 24 * reagents.length;
    for (const bars of chart.data) {
      bars.x = reagents.map((reagent) => columns[bars.meta][reagent]);
      bars.y = reagents.map((reagent) => literal(columns.reagent[reagent]));
    }
    draw(find(".chart", panel), chart);
  }
}

async function start() {
  const section = find("#explorer");
  const [layout, shared] = await Promise.all([".layout", ".shared"].map((name) => unpack(find(name, section)).json()));
  await new Explorer(section, layout, shared).load();
  performance.mark("table");
  for (const figure of document.querySelectorAll("figure")) {
    const chooser = find("select", figure);
    chooser.onchange = async () => {
      const chart = await unpack(figure.querySelectorAll(".chart-data")[chooser.selectedIndex]).json();
      await draw(find(".chart", figure), chart);
    };
    await chooser.onchange();
    await breathe();
  }
  performance.mark("figures");
}

start();
