import { brief, chart, clock, el, exact, keyed, offset, patch, pill, plural, short, span } from "./parts.js";

const period = 2000; // as the server samples
const $ = (id) => document.getElementById(id);

let page = 0;
let asked = 0;
let timer;
const drawn = new Map();

// show redraws a part only if its data changed.
function show(id, data, draw) {
  const key = JSON.stringify(data);
  if (drawn.get(id) === key) return;
  drawn.set(id, key);
  patch($(id), draw(data));
}

function attention({ alerts, more }) {
  $("attention").hidden = alerts.length === 0;
  const lines = alerts.map((a) => {
    const p = a.problem;
    const who = short(a.source) + (a.owner ? ` on ${short(a.owner)}` : "");
    const where = p
      ? el("span", "", el("b", "", `${p.topic}-${p.partition}`), ...(p.offset < 0 ? [] : [" at offset ", el("b", "", offset(p.offset))]),
        el("span", "quiet", `${p.lag < 0 ? "" : ` · lag ${exact(p.lag)}`} · ${who}`))
      : el("span", "", el("b", "", who), a.since && el("span", "quiet", ` · since ${clock(a.since)}`));
    const label = p && p.state !== "running" && a.status !== "stalled" ? p.state : a.status;
    const body = el("div", "", where, el("p", "text", a.reason), a.command && el("code", "text command", a.command));
    return keyed([who, p?.topic, p?.partition], el("div", `problem ${a.status}`, pill(a.status, label), body));
  });
  return more > 0 ? [...lines, el("p", "quiet", `and ${exact(more)} more, in the table`)] : lines;
}

function tiles({ trend, lag, unknown, oldest, partitions, consumers, inGroup, steps }) {
  const tile = (label, value, note, ...rest) =>
    el("div", "card tile", el("h2", "", inGroup ? `${label} here` : label), el("strong", "", value), el("span", "quiet", note), ...rest);
  const peak = (...samples) => `peak ${brief(Math.max(0, ...samples))} in the last ${span(steps * period * 1e6)}`;
  const atLeast = (value, known) => (unknown === 0 ? value : known > 0 ? `≥ ${value}` : "unknown");
  const rebalancing = consumers.filter((c) => c.rebalancing).length;
  return [
    tile("Lag", atLeast(exact(lag), lag), unknown > 0 ? `unknown for ${plural(unknown, "partition")}` : peak(lag, ...trend.lag), chart("lag", trend.lag, steps)),
    tile("Records per second", brief(trend.rate.at(-1) ?? 0), peak(...trend.rate), chart("rate", trend.rate, steps)),
    tile("Furthest behind", atLeast(span(oldest), oldest), "oldest unfinished record"),
    tile("Partitions", exact(partitions), `in ${plural(consumers.length, "consumer")}${rebalancing > 0 ? ` · ${rebalancing} rebalancing` : ""}`),
  ];
}

function members(list) {
  $("members").hidden = list.length === 0;
  const item = (m) => el("li", "", m.quiet ? pill("stalled", "quiet") : pill(m.status), " ", el("b", "", short(m.name)),
    el("span", "quiet", ` · ${m.own ? "this process" : `reported ${span(m.age_ns)} ago`}`),
    el("p", "quiet", `${short(m.group)} · ${plural(m.partitions, "partition")} · lag ${m.lag < 0 ? "unknown" : exact(m.lag)}`));
  const items = el("ul", "", ...list.toSorted((a, b) => !a.quiet - !b.quiet).map(item));
  items.tabIndex = 0;
  return [el("h2", "", "Members"), items];
}

function parked({ keys, records, oldest = [], several }) {
  $("parked").hidden = keys === 0;
  const item = (k) => {
    const next = k.draining ? "draining" : `${plural(k.attempts, "attempt")} · next ${k.next_try_ns > 0 ? `in ${span(k.next_try_ns)}` : "now"}`;
    const name = el("div", "", el("b", "", `${k.topic}/${k.partition}/${offset(k.offset)}`), several && el("span", "quiet", ` ${short(k.consumer)}`),
      k.key && el("p", "text key", k.key));
    const why = el("div", "", `${plural(k.records, "record")} · parked for ${span(k.age_ns)}`, el("span", "quiet", ` · ${next}`),
      el("p", "text quiet", k.error));
    return keyed([k.consumer, k.topic, k.partition, k.offset], el("li", "", name, why));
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
    return el("div", "map", el("span", "", t.topic, el("span", "quiet", ` · ${short(t.consumer)}`)), cells);
  });
}

const gates = { output: "room for output", outage: "the outage to end" };

// notes says what a partition's state leaves out.
function notes(r) {
  return [
    r.restore && el("span", "quiet", ` ${Math.floor((100 * r.restore.done) / r.restore.total)}% of ${brief(r.restore.total)}`),
    r.gate && el("span", "quiet", ` waits for ${gates[r.gate] ?? r.gate}`),
    r.parked && el("span", "", " ", pill("parked", `${brief(r.parked.keys)} parked`)),
    r.locked > 0 && el("span", "quiet", ` ${brief(r.locked)} locked`),
    r.timers?.keys > 0 && el("span", "quiet", ` ${brief(r.timers.keys)} with timers`),
    r.timers?.failing > 0 && el("span", "", " ", pill("parked", `${plural(r.timers.failing, "timer")} failing`)),
  ];
}

function rows({ list, steps, several }) {
  return list.flatMap((r) => {
    const number = (label, text, more = "") => {
      const cell = el("td", `number ${more}`, text);
      cell.dataset.label = label; // a phone has no room for the table's head
      return cell;
    };
    const key = [r.consumer, r.topic, r.partition];
    const unknown = r.unreachable || r.quiet;
    const spark = (kind) => el("td", "wide", chart(kind, r.trend[kind], steps));
    const row = el("tr", "",
      el("td", "name", `${r.topic}-${r.partition}`, several && el("span", "quiet", ` ${short(r.consumer)}`),
        r.owner && el("span", "quiet", ` on ${short(r.owner)}`)),
      el("td", "", pill(r.status, r.quiet ? "quiet" : r.state === "running" ? r.status : r.state), ...notes(r)),
      number("position", offset(r.position)), number("committed", offset(r.committed), "wide"),
      number("lag", unknown ? "unknown" : exact(r.lag)), spark("lag"), number("behind", r.not_due ? "not due" : r.lag > 0 ? span(r.lag_time_ns) : "–"),
      number("per s", r.owner ? "–" : brief(r.trend.rate.at(-1) ?? 0)), spark("rate"), number("restarts", r.restarts, "wide"));
    const failed = (f, what) => f && el("p", "text", [clock(f.at), what, plural(f.attempts, "attempt"), f.error].filter(Boolean).join(" · "));
    const why = el("td", "", failed(r.failure, r.failure?.offset >= 0 && `offset ${r.failure.offset}`), failed(r.timers?.failure, "a timer"));
    if (!why.hasChildNodes()) return [keyed(key, row)];
    why.colSpan = row.cells.length;
    return [keyed(key, row), keyed([...key, "why"], el("tr", `why ${r.status}`, why))];
  });
}

const actorStatus = { running: "working", held: "failing", restarting: "failing", stopped: "failed" };

function actor(node) {
  const status = node.trouble?.status ?? actorStatus[node.state] ?? "starting";
  const state = node.trouble?.label ?? node.state;
  const dot = el("i", `dot ${status}`);
  dot.title = state;
  const label = el("div", "actor", dot, el("span", node.children ? "supervisor" : "", short(node.name)),
    state !== "running" && pill(status, state),
    node.restarts > 0 && pill("stalled", plural(node.restarts, "restart")),
    node.restarted_at && el("time", "quiet", clock(node.restarted_at)));
  const children = node.children && el("ul", "", ...node.children.map(actor), node.more && el("li", "quiet", `${node.more.toLocaleString("en")} more`));
  return keyed([node.name], el("li", "", label, node.error && el("p", "text quiet", node.error), children));
}

function notices(list) {
  if (list.length === 0) return [el("li", "quiet", "None yet.")];
  return list.map((n) => {
    const facts = [n.partitions && plural(n.partitions, "partition"), n.times > 1 && `${exact(n.times)} times`,
      n.offsets?.length > 1 && `at offsets ${n.offsets.join(", ")}`, short(n.source)];
    return keyed([n.source, n.event, n.place], el("li", "", el("time", "quiet", clock(n.at)), el("div", "",
      el("span", `level-${n.level}`, n.message), el("span", "quiet", ` · ${facts.filter(Boolean).join(" · ")}`),
      n.detail && el("p", "text quiet", n.detail), n.error && el("p", "text", n.error))));
  });
}

function draw(s) {
  const consumers = s.consumers ?? [];
  const steps = Math.max(15, s.trend.lag.length - 1);
  document.title = `Troupe: ${s.status}`;
  show("status", s.status, (status) => [pill(status)]);
  show("attention", { alerts: s.alerts ?? [], more: s.more_alerts }, attention);
  show("tiles", { trend: s.trend, lag: s.lag, unknown: s.lag_unknown, oldest: s.lag_time_ns, partitions: s.partitions, consumers, inGroup: !!s.members, steps }, tiles);
  show("members", s.members ?? [], members);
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
  else document.title = "Troupe: not answering";
}

function turnTo(number) {
  page = number;
  history.replaceState(null, "", `?${new URLSearchParams({ filter: $("filter").value, sort: $("sort").value })}`);
  refresh();
}

const linked = new URLSearchParams(location.search);
$("filter").value = linked.get("filter") ?? "";
$("sort").value = linked.get("sort") === "lag" ? "lag" : "trouble";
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
