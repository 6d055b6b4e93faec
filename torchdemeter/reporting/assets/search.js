// Finding rows by a name, a part of one, or a pasted list of names.
"use strict";

class Search {
  // `columns` are searched. So are the names of `reagents`, which stand for their genes: {names, genes, target}.
  constructor(columns, reagents) {
    Object.assign(this, { columns, reagents });
  }

  isName(text) {
    const columns = [...this.columns, ...(this.reagents ? [this.reagents.names] : [])];
    return columns.some((column) => column.names().has(text.toLowerCase()));
  }

  // Lines, tabs, commas, semicolons and spaces part a list, except inside a name that has them.
  terms(query) {
    let terms = [query.trim()];
    for (const separator of [/[\n\r\t]/, /[,;]/, /\s/]) {
      terms = terms.flatMap((term) => (this.isName(term) ? [term] : term.split(separator).map((part) => part.trim())));
    }
    return [...new Set(terms.filter(Boolean))];
  }

  // For each of `terms`, the [column, code] pairs that it names, or with `partly`, that hold it.
  matches(terms, partly) {
    const codesOf = (column, term) => {
      const [names, name] = [column.names(), term.toLowerCase()];
      if (!partly) return names.get(name) ?? [];
      return [...names.keys()].filter((known) => known.includes(name)).flatMap((known) => names.get(known));
    };
    const found = terms.map((term) => this.columns.flatMap((own) => codesOf(own, term).map((code) => [own, code])));
    if (!this.reagents) return found;
    const { names, genes, target } = this.reagents;
    const termOf = new Map(terms.flatMap((term, index) => codesOf(names, term).map((code) => [code, index])));
    const codeOf = new Map(target.values.map((gene, code) => [gene, code]));
    for (let row = 0; termOf.size && row < names.codes.length; row++) {
      found[termOf.get(names.codes[row])]?.push([target, codeOf.get(genes.at(row))]);
    }
    return found;
  }

  // Which of `rows` match, in groups from the best match down, and the terms that match none.
  // One term also finds longer names, after its own. In a list, MYC must not bring MYCN.
  find(query, rows) {
    const terms = this.terms(query);
    const quality = new Uint8Array(this.columns[0].codes.length);
    const present = new Set();
    for (const partly of terms.length === 1 ? [true, false] : [false]) {
      const matches = this.matches(terms, partly);
      const marks = new Map(matches.flat().map(([column]) => [column, null]));
      for (const column of marks.keys()) marks.set(column, new Uint8Array(column.values.length));
      for (const [column, code] of matches.flat()) marks.get(column)[code] = 1;
      for (const [{ codes }, marked] of marks) {
        for (let i = 0; i < rows.length; i++) {
          if (!marked[codes[rows[i]]]) continue;
          marked[codes[rows[i]]] = 2;
          quality[rows[i]] = partly ? 1 : 2;
        }
      }
      matches.forEach((own, i) => own.some(([column, code]) => marks.get(column)[code] === 2) && present.add(terms[i]));
    }
    return {
      rows: rows.filter((row) => quality[row]),
      exactFirst: (sorted) => byRank(sorted, (row) => 2 - quality[row], 2),
      absent: terms.filter((term) => !present.has(term)),
    };
  }
}
