import { brief, chart, clock, el, offset, pill, plural, span } from "./parts.js";

const period = 2000; // as the server samples
const mostProblems = 4;
const $ = (id) => document.getElementById(id);

let page = 0;
let asked = 0;
let timer;
const drawn = new Map();

// show redraws a part only if its data changed, and not under text that is being selected or scrolled.
function show(id, data, draw) {
  const key = JSON.stringify(data);
  const selection = getSelection();
  const reading = (!selection.isCollapsed && $(id).contains(selection.anchorNode)) || [...$(id).querySelectorAll(":hover")].some((node) => node.scrollTop > 0);
  if (drawn.get(id) === key || reading) return;
  drawn.set(id, key);
  $(id).replaceChildren(...draw(data));
}

function attention(consumers) {
  const line = (status, label, where, why) => el("div", `problem ${status}`, pill(status, label), el("div", "", where, el("p", "text", why)));
  const lines = consumers.filter((c) => c.reason && c.status !== "starting").map((c) => line(c.status, c.status, el("b", "", c.name), c.reason));
  let more = 0;
  for (const c of consumers) {
    const problems = c.problems ?? [];
    more += (c.more ?? 0) + Math.max(0, problems.length - mostProblems);
    for (const p of problems.slice(0, mostProblems)) {
      const where = el("span", "", el("b", "", `${p.topic}-${p.partition}`), ...(p.offset < 0 ? [] : [" at offset ", el("b", "", offset(p.offset))]),
        el("span", "quiet", `${p.lag < 0 ? "" : ` · lag ${brief(p.lag)}`} · ${c.name}`));
      lines.push(line(p.status, ["failing", "starting"].includes(p.status) && p.state !== "running" ? p.state : p.status, where, p.reason));
    }
  }
  if (more > 0) lines.push(el("p", "quiet", `and ${plural(more, "more partition")}, in the table`));
  $("attention").hidden = lines.length === 0;
  return lines;
}

function tiles({ trend, lag, oldest, partitions, consumers, steps }) {
  const tile = (label, value, note, ...rest) => el("div", "card tile", el("h2", "", label), el("strong", "", value), el("span", "quiet", note), ...rest);
  const peak = (...samples) => `peak ${brief(Math.max(0, ...samples))} in the last ${span(steps * period * 1e6)}`;
  return [
    tile("Lag", brief(lag), peak(lag, ...trend.lag), chart("lag", trend.lag, steps)),
    tile("Records per second", brief(trend.rate.at(-1) ?? 0), peak(...trend.rate), chart("rate", trend.rate, steps)),
    tile("Furthest behind", span(oldest), "oldest unfinished record"),
    tile("Partitions", partitions.toLocaleString("en"), `in ${plural(consumers, "consumer")}`),
  ];
}

function parked({ keys, records, oldest = [], several }) {
  $("parked").hidden = keys === 0;
  const item = (k) => {
    const next = k.draining ? "draining" : `${plural(k.attempts, "attempt")} · next ${k.next_try_ns > 0 ? `in ${span(k.next_try_ns)}` : "now"}`;
    const name = el("div", "", el("b", "", `${k.topic}/${k.partition}/${offset(k.offset)}`), several && el("span", "quiet", ` ${k.consumer}`),
      k.key && el("p", "text key", k.key));
    const why = el("div", "", `${plural(k.records, "record")} · parked for ${span(k.age_ns)}`, el("span", "quiet", ` · ${next}`),
      el("p", "text quiet", k.error));
    return el("li", "", name, why);
  };
  const total = `${plural(keys, "key")} with ${plural(records, "record")}${keys > oldest.length ? ` · the ${oldest.length} oldest` : ""}`;
  const list = el("ol", "", ...oldest.map(item));
  list.tabIndex = 0;
  return [el("div", "bar", el("h2", "", "Parked keys"), el("span", "quiet", total)), list];
}

function maps(topics) {
  return topics.map((t) => {
    const cells = el("div", t.partitions.length > 200 ? "cells dense" : "cells");
    t.partitions.forEach((number, i) => {
      const cell = el("i", t.statuses[i]);
      cell.dataset.name = `${t.topic}-${number}`;
      cell.title = `${cell.dataset.name}: ${t.statuses[i]}`;
      cells.append(cell);
    });
    return el("div", "map", el("span", "", t.topic, el("span", "quiet", ` · ${t.consumer}`)), cells);
  });
}

const gates = { output: "room for output", outage: "the outage to end" };

// notes says what a partition's state leaves out.
function notes(r) {
  return [
    r.restore && el("span", "quiet", ` ${Math.floor((100 * r.restore.done) / r.restore.total)}% of ${brief(r.restore.total)}`),
    r.gate && el("span", "quiet", ` waits for ${gates[r.gate] ?? r.gate}`),
    r.parked && el("span", "", " ", pill("parked", `${brief(r.parked.keys)} parked`)),
    r.timers?.keys > 0 && el("span", "quiet", ` ${brief(r.timers.keys)} with timers`),
    r.timers?.failing > 0 && el("span", "", " ", pill("parked", `${plural(r.timers.failing, "timer")} failing`)),
  ];
}

function rows({ list, steps, several }) {
  return list.flatMap((r) => {
    const number = (text, more = "") => el("td", `number ${more}`, text);
    const spark = (kind) => el("td", "wide", chart(kind, r.trend[kind], steps));
    const row = el("tr", "",
      el("td", "name", `${r.topic}-${r.partition}`, several && el("span", "quiet", ` ${r.consumer}`)),
      el("td", "", pill(r.status, r.state === "running" ? r.status : r.state), ...notes(r)),
      number(offset(r.position)), number(offset(r.committed), "wide"),
      number(brief(r.lag)), spark("lag"), number(r.not_due ? "not due" : r.lag > 0 ? span(r.lag_time_ns) : "–"),
      number(brief(r.trend.rate.at(-1) ?? 0)), spark("rate"), number(r.restarts, "wide"));
    const failed = (f, what) => f && el("p", "text", [clock(f.at), what, plural(f.attempts, "attempt"), f.error].filter(Boolean).join(" · "));
    const why = el("td", "", failed(r.failure, r.failure?.offset >= 0 && `offset ${r.failure.offset}`), failed(r.timers?.failure, "a timer"));
    if (!why.hasChildNodes()) return [row];
    why.colSpan = row.cells.length;
    return [row, el("tr", `why ${r.status}`, why)];
  });
}

const actorStatus = { running: "working", held: "failing", restarting: "failing", stopped: "failed" };

function actor(node) {
  const status = actorStatus[node.state] ?? "starting";
  const dot = el("i", `dot ${status}`);
  dot.title = node.state;
  const label = el("div", "actor", dot, el("span", node.children ? "supervisor" : "", node.name),
    node.state !== "running" && pill(status, node.state),
    node.restarts > 0 && pill("stalled", plural(node.restarts, "restart")));
  const children = node.children && el("ul", "", ...node.children.map(actor), node.more && el("li", "quiet", `${node.more.toLocaleString("en")} more`));
  return el("li", "", label, node.error && el("p", "text quiet", node.error), children);
}

function notices(list) {
  if (list.length === 0) return [el("li", "quiet", "None yet.")];
  return list.map((n) => el("li", "", el("time", "quiet", clock(n.at)), el("div", "",
    el("span", `level-${n.level}`, n.message), el("span", "quiet", `${n.times > 1 ? ` · ${n.times} times` : ""} · ${n.source}`),
    n.detail && el("p", "text quiet", n.detail), n.error && el("p", "text", n.error))));
}

function draw(s) {
  const consumers = s.consumers ?? [];
  const steps = Math.max(15, s.trend.lag.length - 1);
  document.title = `Troupe: ${s.status}`;
  show("status", s.status, (status) => [pill(status)]);
  show("attention", [...consumers, ...(s.tasks ?? [])], attention);
  show("tiles", { trend: s.trend, lag: s.lag, oldest: s.lag_time_ns, partitions: s.partitions, consumers: consumers.length, steps }, tiles);
  show("parked", { ...s.parked, several: consumers.length > 1 }, parked);
  show("maps", s.maps ?? [], maps);
  show("rows", { list: s.rows ?? [], steps, several: consumers.length > 1 }, rows);
  show("trees", s.trees ?? [], (trees) => trees.map((root) => el("ul", "tree", actor(root))));
  show("failures", s.failures ?? [], notices);
  show("rebalances", s.rebalances ?? [], notices);
  page = s.page;
  $("count").textContent = plural(s.matching, "partition") + (s.pages > 1 ? ` · page ${page + 1} of ${s.pages}` : "");
  $("previous").hidden = $("next").hidden = s.pages === 1;
  $("previous").disabled = page === 0;
  $("next").disabled = page === s.pages - 1;
}

async function refresh() {
  clearTimeout(timer);
  const ask = ++asked;
  const query = new URLSearchParams({ filter: $("filter").value, sort: $("sort").value, page });
  let state, failure;
  try {
    const response = await fetch(`state.json?${query}`, { signal: AbortSignal.timeout(5 * period) });
    if (!response.ok) throw new Error(`status ${response.status}`);
    state = await response.json();
  } catch (error) {
    failure = error.message;
  }
  if (ask !== asked) return; // a later question is on its way
  timer = setTimeout(refresh, period);
  document.body.classList.toggle("stale", !state);
  $("updated").textContent = state ? "live" : `not live: the process does not answer (${failure})`;
  if (state) draw(state);
}

function turnTo(number) {
  page = number;
  refresh();
}

$("filter").value = new URLSearchParams(location.search).get("filter") ?? "";
$("filter").addEventListener("input", () => turnTo(0));
$("sort").addEventListener("change", () => turnTo(0));
$("previous").addEventListener("click", () => turnTo(page - 1));
$("next").addEventListener("click", () => turnTo(page + 1));
$("maps").addEventListener("click", ({ target }) => {
  if (!target.dataset.name) return;
  $("filter").value = $("filter").value === target.dataset.name ? "" : target.dataset.name;
  turnTo(0);
});
refresh();
