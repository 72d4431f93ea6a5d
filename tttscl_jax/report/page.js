"use strict";
const $ = (selector) => document.querySelector(selector);
const { run, names, variables, tiers, groups, shared, links, marginals, curve } = JSON.parse($("#data").textContent);
const number = (value) => value.toLocaleString("en");
const fixed = (value) => (value === null ? "undefined" : value.toFixed(2));
const short = (name) => ([...name].length > 22 ? [...name].slice(0, 21).join("") + "…" : name);
const cells = (text) => [...text].reduce((sum, letter) => sum + (letter.codePointAt(0) > 0x2e7f ? 2 : 1), 0); // East Asian letters are wide
const size = (svg, width, height) => set(svg, { width, height, viewBox: `0 0 ${width} ${height}` });
const all = (selector) => [...document.querySelectorAll(selector)];
const counted = (count, thing) => `${number(count)} ${thing}${count === 1 ? "" : "s"}`;
const arrow = (link) => `${names[link.cause]} → ${names[link.effect]}`;
const listed = (texts, most = 8) => texts.slice(0, most).join(", ") + (texts.length > most ? ` and ${texts.length - most} more` : "");
const edges = links.filter((link) => link.in_dag);
const named = (nodes, most) => listed(nodes.map((i) => names[i]), most);
const factors = groups.filter((members) => members.length > 2);
const ownDag = run.checks?.dag;
const SURE = 0.8;

// `Object.groupBy`, which older browsers lack.
function grouped(items, key) {
  const groups = Object.create(null);
  for (const item of items) (groups[key(item)] ??= []).push(item);
  return groups;
}

function set(element, attributes) {
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  return element;
}

// The one way that anything enters the page, so a name is always text.
function add(parent, tag, attributes = {}, text = "") {
  const namespace = tag === "svg" ? $("#heat").namespaceURI : parent.namespaceURI;
  const element = set(document.createElementNS(namespace, tag), attributes);
  element.textContent = text;
  return parent.appendChild(element);
}

function drawSummary() {
  const counts = [
    [Object.keys(run.categories).length, "categorical variables"],
    [run.settings.lags, "lags"],
    [run.missing_cells, "missing cells"],
    [run.intervened_rows, "rows with an intervention"],
    [run.required_edges, "required edges"],
    [run.forbidden_edges, "forbidden edges"],
    [run.forbidden_paths?.length, "forbidden paths"],
  ].filter(([count]) => count);
  if (run.data) document.title = $("h1").textContent = `Causal discovery report: ${run.data}`;
  $("#summary").textContent =
    `${number(run.rows)} rows of ${number(run.columns.length)} variables (${listed(run.columns, 6)}), ` +
    `with the ${run.preset} preset and seed ${run.seed}. ` +
    counts.map(([count, what]) => `${what[0].toUpperCase()}${what.slice(1)}: ${number(count)}.`).join(" ");
}

function addLine(parent, heading, text, attributes = {}) {
  const line = add(parent, parent.tagName === "UL" ? "li" : "p", attributes);
  add(line, "b", {}, `${heading} `);
  line.append(text);
}

const CHECKS = {
  independent_rows: "Independent rows",
  outliers: "No wild values",
  exact_relations: "No column computed from others",
  fit: "The model fits",
  dag: "Your DAG agrees with the data",
};

function drawChecks() {
  const checks = Object.entries(run.checks ?? {}).sort(([, a], [, b]) => a.passed - b.passed);
  const doubt = run.doubt?.overall ?? 0;
  if (doubt > 0.5) {
    const text = `${fixed(doubt)}. The probabilities allow for it, and are less sure.`;
    addLine($("#checks"), "Doubt that the model holds:", text, { class: "failed" });
  }
  for (const [name, { passed, message }] of checks) {
    addLine($("#checks"), `${CHECKS[name] ?? name}:`, passed ? "passed." : `failed. ${message}`, { class: passed ? "" : "failed" });
  }
  if (!checks.length) add($("#checks"), "li", { class: "failed" }, "This result holds no checks.");
  const others = run.warnings.filter((warning) => !checks.some(([, check]) => check.message === warning));
  for (const warning of others) add($("#warnings ul"), "li", {}, warning);
  $("#warnings").hidden = !others.length;
}

function drawOwnDag() {
  if (!ownDag) return $("#own").remove();
  const pairs = (list, link) => list.map(([a, b]) => `${a} ${link} ${b}`).join(", ") || "none";
  const tested = ownDag.tested
    ? `It says that ${counted(ownDag.tested, "pair")} of variables are independent, given others.`
    : "It says of no pair that it is independent, so the data cannot test it.";
  addLine($("#own ul"), ownDag.passed ? "The data do not contradict it." : "The data contradict it.", tested);
  addLine($("#own ul"), "Missing links:", `${pairs(ownDag.missing, "–")}.`);
  addLine($("#own ul"), "Edges that the data show no need for:", `${pairs(ownDag.unneeded, "→")}.`);
  add($("#own"), "p", { class: "note" }, "The graph below is yours, taken as given. Passing does not prove its directions, and an idle edge biases no effect.");
}

function drawTiers() {
  const own = grouped(run.columns.map((_, i) => i).filter((i) => tiers[i] >= 0), (i) => tiers[i]);
  $("#tiers").hidden = Object.keys(own).length < 2;
  const texts = Object.values(own).map((members, k) => `(${k + 1}) ${named(members, 12)}`);
  addLine($("#tiers"), "Your tiers, the earliest first:", `${texts.join("; ")}.`);
}

function drawFindings() {
  const signs = Object.entries(grouped(edges.filter((link) => link.sign), (link) => link.sign));
  const strongest = edges.filter((link) => link.sign && link.forward > SURE).sort((a, b) => b.strength - a.strength).slice(0, 3);
  addLine(
    $("#findings"),
    `${counted(edges.length, "edge")}.`,
    signs.length
      ? `${signs.map(([sign, own]) => `${own.length} ${sign}`).join(", ")}. ` +
          (strongest.length
            ? `The strongest of those over ${fixed(SURE)}: ${strongest.map((link) => `${arrow(link)} (${link.sign})`).join(", ")}.`
            : `None has a probability over ${fixed(SURE)}.`)
      : "",
  );
  const pairsWithOne = (shared ?? []).filter(([, , p]) => p > 0.5).map(([i, j]) => `${names[i]} ↔ ${names[j]}`);
  const likely = [...factors.map((members) => `one behind ${counted(members.length, "variable")}`), ...pairsWithOne];
  addLine($("#findings"), "Hidden causes:", shared === null ? "none were sought." : `${listed(likely) || "none is likely"}.`);
  const open = links.filter((link) => link.either > 0.5 && link.direction === "uncertain");
  const pairs = open.map((link) => `${names[link.cause]} – ${names[link.effect]}`);
  addLine($("#findings"), "Uncertain directions:", `${listed(pairs) || "none"}.`);
}

function drawHidden() {
  $("#no-hidden").hidden = shared !== null && !ownDag;
  for (const item of all(".without-lags")) item.hidden = run.settings.lags > 0;
  $("#with-lags").hidden = !run.settings.lags;
  $("#shared").hidden = !shared?.length && !factors.length;
  $("#shared .scroll").hidden = $("#shared .note").hidden = !shared?.length;
  for (const members of factors) addLine($("#shared ul"), "One hidden cause acts on:", `${named(members, Infinity)}.`);
  for (const [i, j, p] of shared ?? []) {
    const row = add($("#shared tbody"), "tr");
    for (const cell of [names[i], names[j], fixed(p)]) add(row, "td", {}, cell);
  }
}

const COLUMNS = {
  Cause: (link) => names[link.cause],
  Effect: (link) => names[link.effect],
  "Link probability": (link) => link.either,
  Sign: (link) => link.sign ?? "",
  Strength: (link) => link.strength ?? "",
  "This way": (link) => link.forward,
  Reverse: (link) => link.reverse,
  Direction: (link) => link.direction,
  "In the DAG": (link) => (link.in_dag ? "yes" : "no"),
};
const sorting = { column: "Link probability", sign: -1 };

function drawTable(shown) {
  const key = COLUMNS[sorting.column];
  const compare = (a, b) => (typeof a === "string" && typeof b === "string" ? a.localeCompare(b, undefined, { numeric: true }) : a - b);
  for (const heading of all("#edges th")) {
    const order = sorting.sign > 0 ? "ascending" : "descending";
    set(heading, { "aria-sort": heading.textContent === sorting.column ? order : "none" });
  }
  $("#edges tbody").replaceChildren();
  for (const link of [...shown].sort((a, b) => sorting.sign * compare(key(a), key(b)))) {
    const row = add($("#edges tbody"), "tr", { class: link.direction });
    for (const value of Object.values(COLUMNS).map((read) => read(link))) {
      add(row, "td", {}, typeof value === "number" ? fixed(value) : value).title = value;
    }
  }
}

// Every variable that the arrows lead to from one, each taken `from` one of its ends `to` the other, at any lag.
function reached(arrows, variable, from, to) {
  const leaving = grouped(arrows, (link) => variables[link[from]]);
  const seen = new Set([variable]);
  for (const next of seen) for (const link of leaving[next] ?? []) seen.add(variables[link[to]]);
  return seen;
}

function markGraph(chosen, cut, sides) {
  const isAside = (...ends) => chosen !== null && !sides.some((side) => ends.every((end) => side.has(end)));
  const linked = new Set();
  for (const part of all("#graph .link")) {
    const ends = [part.dataset.cause, part.dataset.effect].map((node) => variables[node]);
    if (!part.classList.toggle("cut", Number(part.dataset.either) <= cut)) linked.add(part.dataset.cause);
    part.classList.toggle("aside", isAside(...ends) && !ends.includes(chosen));
  }
  for (const part of all("#graph [data-node]")) {
    const { node } = part.dataset;
    part.classList.toggle("cut", variables[node] !== Number(node) && !linked.has(node));
    part.classList.toggle("aside", isAside(variables[node]));
    part.classList.toggle("chosen", variables[node] === chosen);
  }
  const caption = $("#graph .caption text");
  if (caption) caption.textContent = `Links over ${fixed(cut)}${chosen === null ? "" : `; chosen: ${short(names[chosen])}`}`;
}

function drawFocus(chosen, cut) {
  $("#focus").hidden = chosen === null;
  $("#focus").replaceChildren();
  const shown = links.filter((link) => link.either > cut);
  const arrows = shown.filter((link) => link.in_dag);
  const sides = chosen === null ? [] : [reached(arrows, chosen, "effect", "cause"), reached(arrows, chosen, "cause", "effect")];
  markGraph(chosen, cut, sides);
  if (chosen === null) return;

  for (const [what, side, own, other] of [["Causes", sides[0], "effect", "cause"], ["Effects", sides[1], "cause", "effect"]]) {
    const direct = arrows.filter((link) => variables[link[own]] === chosen);
    const further = [...side].filter((i) => i !== chosen && !direct.some((link) => variables[link[other]] === i));
    const notes = (link) => [
      link[own] !== chosen && `from ${names[link[own]]}`,
      link.sign,
      fixed(link.forward),
      link.direction === "uncertain" && "direction uncertain",
    ];
    const texts = direct.map((link) => `${names[link[other]]} (${notes(link).filter(Boolean).join(", ")})`);
    const beyond = further.length ? ` Through those: ${named(further, 20)}.` : "";
    addLine($("#focus"), `${what} of ${names[chosen]}:`, `${texts.join(", ") || `none over ${fixed(cut)}`}.${beyond}`);
  }
  const possible = shown.filter((link) => !link.in_dag && touches(link, chosen));
  if (possible.length) {
    addLine($("#focus"), "Possible links, not in the DAG:", `${listed(possible.map((link) => `${arrow(link)} (${fixed(link.either)})`), 20)}.`);
  }
  const pairs = (shared ?? []).filter(([i, j, p]) => p > cut && [i, j].includes(chosen));
  const partners = [
    ...factors.filter((members) => members.includes(chosen)).map((members) => named(members.filter((i) => i !== chosen))),
    ...pairs.map(([i, j, p]) => `${names[i + j - chosen]} (${fixed(p)})`),
  ];
  if (partners.length) addLine($("#focus"), "Shares a hidden cause with:", `${partners.join("; ")}.`);
}

function touches(link, variable) {
  return variables[link.cause] === variable || variables[link.effect] === variable;
}

// As it stands on the page, but with no need of the page's styles. The link always holds it, however it is followed.
function offerPicture() {
  const copy = $("#graph svg")?.cloneNode(true);
  $("#save").hidden = !copy;
  if (!copy) return;
  for (const part of copy.querySelectorAll(".cut")) part.remove();
  for (const part of copy.querySelectorAll(".aside")) set(part, { opacity: 0.15 });
  for (const outline of copy.querySelectorAll(".chosen path")) set(outline, { "stroke-width": 3 });
  URL.revokeObjectURL($("#save").href);
  $("#save").href = URL.createObjectURL(new Blob([new XMLSerializer().serializeToString(copy)], { type: "image/svg+xml" }));
}

function connectControls() {
  function update() {
    const cut = Number($("#slider").value);
    const node = $("#variable").value === "" ? null : Number($("#variable").value);
    const shown = links.filter((link) => link.either > cut && (node === null || touches(link, node)));
    $("#cut").textContent = fixed(cut);
    $("#shown").textContent = `${counted(shown.length, "link")}${node === null ? "" : ` of ${names[node]}`} with a probability over ${fixed(cut)}.`;
    drawFocus(node, cut);
    drawTable(shown);
    offerPicture();
  }
  for (const column of Object.keys(COLUMNS)) {
    add(add($("#edges thead tr"), "th", { "data-name": column }), "button", {}, column).addEventListener("click", () => {
      Object.assign(sorting, { column, sign: sorting.column === column ? -sorting.sign : 1 });
      update();
    });
  }
  const alphabetical = [...run.columns.entries()].sort(([, a], [, b]) => a.localeCompare(b, undefined, { numeric: true }));
  for (const [i, name] of alphabetical) add($("#variable"), "option", { value: i }, name);
  for (const part of all("#graph [data-node]")) {
    part.addEventListener("click", () => {
      const value = String(variables[part.dataset.node]);
      $("#variable").value = $("#variable").value === value ? "" : value;
      update();
    });
  }
  $("#slider").addEventListener("input", update);
  $("#variable").addEventListener("input", () => {
    update();
    $("#graph .chosen:not(.cut)")?.scrollIntoView({ block: "nearest", inline: "center" });
  });
  $("#fit").addEventListener("input", () => $("#graph").classList.toggle("fit", $("#fit").checked));
  $("#graph").style.setProperty("--width", `${$("#graph svg")?.getAttribute("width")}px`);
  update();
}

function drawColourBar() {
  const svg = size($("#bar"), 230, 34);
  for (let k = 0; k < 20; k++) add(svg, "rect", { x: 10 + 10 * k, width: 10, height: 14, fill: "#123f77", "fill-opacity": (k + 0.5) / 20 });
  for (const p of [0, 0.5, 1]) add(svg, "text", { x: 10 + 200 * p, y: 29, "text-anchor": "middle" }, p);
}

function drawHeatMap() {
  const cell = Math.min(40, Math.max(14, 520 / names.length));
  const margin = 20 + 7.5 * Math.max(...names.map((name) => cells(short(name))));
  const side = cell * names.length;
  const svg = size($("#heat"), margin + side + 1, margin + side + 1);
  const grid = add(svg, "g", { transform: `translate(${margin} ${margin})` });
  names.forEach((name, i) => {
    const middle = (i + 0.5) * cell + 4;
    add(grid, "text", { x: -6, y: middle, "text-anchor": "end" }, short(name));
    add(grid, "text", { x: 6, y: middle, transform: "rotate(-90)" }, short(name));
    add(grid, "path", { d: `M0 ${i * cell}h${side}M${i * cell} 0v${side}`, stroke: "#eef1f4" });
  });
  for (const { cause, effect, forward, reverse } of links) {
    for (const [i, j, p] of [[cause, effect, forward], [effect, cause, reverse]]) {
      const shape = { x: j * cell, y: i * cell, width: cell, height: cell, fill: "#123f77", "fill-opacity": p };
      add(add(grid, "rect", shape), "title", {}, `${names[i]} → ${names[j]}: ${fixed(p)}`);
    }
  }
  add(grid, "rect", { width: side, height: side, fill: "none", stroke: "#a3adb8" });
}

function drawMarginals() {
  marginals.forEach(({ real, synthetic, ticks }, i) => {
    const figure = add($("#marginals"), "figure");
    add(figure, "figcaption", { title: names[i] }, names[i]);
    const svg = size(add(figure, "svg"), 165, 70);
    const [step, scale] = [165 / real.length, 66 / Math.max(...real, ...synthetic)];
    real.forEach((p, k) => add(svg, "rect", { x: k * step, y: 70 - p * scale, width: step - 1, height: p * scale }));
    const corners = synthetic.flatMap((p, k) => [k, k + 1].map((edge) => `${edge * step},${70 - p * scale}`));
    add(svg, "polyline", { points: corners.join(" ") });
    const axis = add(figure, "div", { class: Object.hasOwn(run.categories, names[i]) ? "ticks categories" : "ticks" });
    for (const tick of ticks) add(axis, "span", { title: tick }, tick);
  });
}

function drawConvergence() {
  if (!run.search) return $("#search").remove();
  const { chains_agree, r_hat, effective_sample_size, edge_disagreement, acceptance } = run.search;
  $("#verdict").textContent = chains_agree
    ? "The chains agree, so another seed should give much the same answer."
    : "The chains disagree, so another seed may give another answer. Raise sweeps or chains.";
  const rows = [
    ["R-hat of the score (good under 1.2)", fixed(r_hat)],
    ["Effective sample size", number(Math.round(effective_sample_size))],
    ["Largest gap in an edge between two halves of the chains (good under 0.25)", fixed(edge_disagreement)],
    ...Object.entries(acceptance).map(([kind, rates]) => [`Accepted ${kind}, along the ladder from its coldest rung`, [rates].flat().map(fixed).join(" ")]),
  ];
  for (const texts of rows) {
    const row = add($("#convergence"), "tr");
    for (const cell of texts) add(row, "td", {}, cell);
  }
}

function drawCurve() {
  $("#training").textContent = curve.length ? "The network's loss on synthetic data." : "No network was trained.";
  if (!curve.length) return $("#curve").remove();
  const losses = curve.map(([, loss]) => loss);
  const [low, high, last] = [Math.min(...losses), Math.max(...losses), curve.at(-1)[0]];
  const svg = size($("#curve"), 620, 200);
  const points = curve.map(([step, loss]) => `${60 + (550 * step) / last},${170 - (160 * (loss - low)) / (high - low || 1)}`);
  add(svg, "path", { d: "M60 5V175H610", fill: "none", stroke: "#a3adb8" });
  add(svg, "polyline", { points: points.join(" ") });
  for (const [x, y, text] of [[54, 14, high.toPrecision(3)], [54, 174, low.toPrecision(3)], [610, 192, `step ${number(last)}`]]) {
    add(svg, "text", { x, y, "text-anchor": "end" }, text);
  }
}

drawSummary();
drawChecks();
drawOwnDag();
drawFindings();
drawTiers();
connectControls();
drawHidden();
drawColourBar();
drawHeatMap();
drawMarginals();
drawConvergence();
drawCurve();
