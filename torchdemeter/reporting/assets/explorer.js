// A table with its search and filter, and the parts that show more about its chosen row.
"use strict";

const PAGE_ROWS = 12;
const PART_ROWS = 1000;
const worded = (text, record) => text.replace(/\{(\w+)\}/g, (_, key) => record[key] ?? "");
const only = (record, keys) => Object.fromEntries(keys.map((key) => [key, record[key]]));

class ExplorerPart {
  constructor(place, layout, next) {
    Object.assign(this, { place, layout, next });
    const passOn = (record) => next.show(record && { ...this.record, ...only(record, layout.listing.identity) });
    this.listing = new Listing(find(".listing", place), PART_ROWS, layout.listing.identity.length ? passOn : null);
  }

  async show(record) {
    const { layout, place } = this;
    this.record = record;
    const table = await Table.load(layout.listing.table);
    if (record !== this.record) return;
    let rows = record ? table.where(only(record, layout.match)) : [];
    let [title, note] = [layout.title, rows.length < record?.[layout.total] ? layout.if_fewer : ""];
    if (record && !rows.length && layout.fallback) {
      rows = table.where({ ...only(record, layout.match), ...layout.fallback.where });
      ({ title, note } = layout.fallback);
    }
    place.hidden = !record || !(rows.length || note);
    if (!this.listing.onChoose || !rows.length) this.next?.show(record);
    if (place.hidden) return;
    title = find("h3", place).textContent = worded(title, record);
    find(".note", place).textContent = worded(note, { ...record, shown: rows.length });
    find(".body", place).hidden = !rows.length;
    if (!rows.length) return;
    const [key] = layout.listing.identity;
    this.listing.list(layout.listing, table, rows, { name: title, wanted: only(record, layout.listing.identity) });
    const onPoint = (value) => this.listing.reveal({ [key]: value });
    if (layout.chart) draw(place, filled(layout.chart, table, rows), title, onPoint);
  }
}

class Explorer {
  constructor(section, layout) {
    Object.assign(this, { section, layout });
    const places = [...section.querySelectorAll(".part")];
    const parts = layout.parts.reduceRight((next, part, index) => new ExplorerPart(places[index], part, next), null);
    this.listing = new Listing(find(".listing", section), PAGE_ROWS, parts && ((record) => parts.show(record)));
    [this.query, this.view, this.filter, this.fdr] = ["textarea", "select", ".filter", ".fdr"].map((own) =>
      find(own, section),
    );
    this.view.onchange = () => this.list();
    this.query.oninput = () => this.list(null);
    this.filter.onchange = () => this.list();
    this.fdr.oninput = () => ((this.filter.checked = true), this.list());
    find(".unfilter", section).onclick = () => ((this.filter.checked = false), this.list());
  }

  async search(view, table) {
    const columns = view.fields.filter(({ searched }) => searched).map(({ key }) => table.columns[key]);
    const { reagents } = this.layout;
    if (!reagents || "reagent" in table.columns) return new Search(columns);
    const { reagent, gene } = (await Table.load(reagents)).columns;
    return new Search(columns, { names: reagent, genes: gene, target: table.columns.gene });
  }

  // `wanted` is as for `Listing.list`: by default the chosen row stays so, if it stays in sight.
  async list(wanted) {
    const turn = (this.turn = {});
    const { name, listing, where } = this.layout.views[this.view.selectedIndex];
    const view = this.layout.listings[listing];
    const table = await Table.load(view.table);
    const search = this.query.value.trim() && (await this.search(view, table));
    if (turn !== this.turn) return;
    const found = search ? search.find(this.query.value, table.where(where)) : { rows: table.where(where), absent: [] };
    const limit = this.filter.checked && view.fdr ? this.fdr.valueAsNumber : NaN;
    const rows = Number.isNaN(limit)
      ? found.rows
      : table.columns[view.fdr].keep(found.rows, (fdr) => fdr !== null && fdr <= limit);
    const hidden = search || !rows.length ? found.rows.length - rows.length : 0;
    find(".absent", this.section).textContent = found.absent.length
      ? `Not in this table: ${found.absent.join(", ")}.`
      : "";
    Object.assign(find(".unfilter", this.section), {
      hidden: !hidden,
      textContent: `Show ${counted(hidden)} more, above this FDR`,
    });
    const saved = Number.isNaN(limit) ? name : `${name} FDR ${limit}`;
    this.listing.list(view, table, rows, { name: saved, regroup: found.exactFirst, wanted });
  }

  // Chooses the row like `wanted` in the view `name`, lifting the search and then the filter if they hide it.
  async open(name, wanted) {
    this.view.selectedIndex = Math.max(
      this.layout.views.findIndex((view) => view.name === name),
      0,
    );
    for (const lift of [() => {}, () => (this.query.value = ""), () => (this.filter.checked = false)]) {
      lift();
      await this.list();
      if (this.listing.reveal(wanted)) break;
    }
    find(".listing", this.section).scrollIntoView();
    find(".chosen", this.section)?.focus({ preventScroll: true });
  }
}

async function start() {
  const explorers = {};
  for (const section of document.querySelectorAll(".explorer")) {
    explorers[section.id] = new Explorer(section, await inflate(find(".layout", section).textContent).json());
    await explorers[section.id].list();
    performance.mark(section.id);
  }
  for (const figure of document.querySelectorAll(".panel")) {
    const chooser = find("select", figure);
    chooser.onchange = async () => {
      const index = chooser.selectedIndex;
      const chart = await inflate(figure.querySelectorAll(".chart-data")[index].textContent).json();
      if (index !== chooser.selectedIndex) return;
      const { opens } = chart.layout.meta ?? {};
      const title = find("h3", figure).textContent + (chooser.hidden ? "" : `: ${chooser.value}`);
      await draw(
        figure,
        chart,
        title,
        opens && ((value) => explorers[opens.explorer].open(opens.view, { [opens.key]: value })),
      );
    };
    await chooser.onchange();
    await new Promise((resolve) => setTimeout(resolve)); // lets the reader's clicks through
  }
  performance.mark("figures");
}

start();
