// The page's data. Each column is its distinct values, and a code for each row.
"use strict";

function inflate(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip")));
}

const isBlank = (value) => value == null || value === "";
const collate = new Intl.Collator("en", { numeric: true }).compare;

class Column {
  // The codes come as every row's lowest byte, then every row's next byte, and so on.
  static async unpack(packed, size) {
    const [values, buffer] = await Promise.all([inflate(packed.values).json(), inflate(packed.codes).arrayBuffer()]);
    const bytes = new Uint8Array(buffer);
    const codes = new (values.length > 2 ** 16 ? Uint32Array : Uint16Array)(size);
    for (let start = 0, shift = 0; start < bytes.length; start += size, shift += 8) {
      for (let row = 0; row < size; row++) codes[row] |= bytes[start + row] << shift;
    }
    return Object.assign(new Column(), { values, codes });
  }

  at(row) {
    return this.values[this.codes[row]];
  }

  // Those of `rows` whose value passes `test`, which is called once for each distinct value.
  keep(rows, test) {
    const passes = Uint8Array.from(this.values, test);
    const kept = new Uint32Array(rows.length);
    const codes = this.codes;
    let count = 0;
    for (let i = 0; i < rows.length; i++) if (passes[codes[rows[i]]]) kept[count++] = rows[i];
    return kept.subarray(0, count);
  }

  // A stable sort, with blanks last in either direction.
  sort(rows, descending) {
    const { values, codes } = this;
    this.ascending ??= [...values.keys()]
      .filter((code) => !isBlank(values[code]))
      .sort((a, b) => (typeof values[a] === "string" ? collate(values[a], values[b]) : values[a] - values[b]));
    const ranks = new Uint32Array(values.length).fill(values.length);
    this.ascending.forEach((code, rank) => (ranks[code] = descending ? values.length - 1 - rank : rank));
    return byRank(rows, (row) => ranks[codes[row]], values.length + 1);
  }

  // The codes of each name in lower case. A family such as "A&B" also answers to its members.
  names() {
    if (this.named) return this.named;
    this.named = new Map();
    this.values.forEach((value, code) => {
      const label = String(value ?? "").toLowerCase();
      for (const name of new Set([label, ...label.split("&")])) {
        if (!this.named.has(name)) this.named.set(name, []);
        this.named.get(name).push(code);
      }
    });
    return this.named;
  }
}

// A counting sort, since a table can have millions of rows. `rankOf` gives a whole number under `ranks`.
function byRank(rows, rankOf, ranks) {
  const starts = new Uint32Array(ranks + 1);
  for (let i = 0; i < rows.length; i++) starts[rankOf(rows[i]) + 1]++;
  for (let rank = 0; rank < ranks; rank++) starts[rank + 1] += starts[rank];
  const sorted = new Uint32Array(rows.length);
  for (let i = 0; i < rows.length; i++) sorted[starts[rankOf(rows[i])]++] = rows[i];
  return sorted;
}

class Table {
  static loaded = new Map();

  static load(name) {
    if (!Table.loaded.has(name)) Table.loaded.set(name, Table.unpack(name));
    return Table.loaded.get(name);
  }

  static async unpack(name) {
    const { size, columns } = JSON.parse(document.getElementById(`table-${name}`).textContent);
    const unpacked = Object.entries(columns).map(async ([key, packed]) => [key, await Column.unpack(packed, size)]);
    const rows = new Uint32Array(size);
    for (let row = 0; row < size; row++) rows[row] = row;
    return Object.assign(new Table(), { rows, columns: Object.fromEntries(await Promise.all(unpacked)) });
  }

  record(row) {
    return Object.fromEntries(Object.entries(this.columns).map(([key, column]) => [key, column.at(row)]));
  }

  // Those of `rows` that have each of the `wanted` values.
  where(wanted, rows = this.rows) {
    for (const [key, value] of Object.entries(wanted)) rows = this.columns[key].keep(rows, (own) => own === value);
    return rows;
  }

  // By the first of `keys`, and ties by the next. A leading "-" sorts downwards.
  sort(rows, keys) {
    for (const key of [...keys].reverse()) rows = this.columns[key.replace(/^-/, "")].sort(rows, key[0] === "-");
    return rows;
  }

  // As the package writes CSV: text is quoted, with an apostrophe where a spreadsheet would see a formula.
  csv(rows, keys) {
    const cell = (value) =>
      typeof value === "string" ? `"${value.replace(/^[=+\-@\t\r]/, "'$&").replaceAll('"', '""')}"` : (value ?? "");
    const columns = keys.map((key) => ({ codes: this.columns[key].codes, cells: this.columns[key].values.map(cell) }));
    const lines = Array.from(rows, (row) => `${columns.map(({ codes, cells }) => cells[codes[row]]).join(",")}\n`);
    return `${keys.map(cell).join(",")}\n${lines.join("")}`;
  }
}
