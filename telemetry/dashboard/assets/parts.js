// The small pieces that the page is drawn with. Strings only ever become text nodes.

export function el(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children.filter((child) => child || child === 0));
  return node;
}

// keyed names what a node shows, so that patch finds it again after it has moved.
export function keyed(key, node) {
  node.dataset.key = key.map((part) => short(String(part))).join(" ");
  return node;
}

// patch gives a node the wanted children. It keeps those that it has, and with them the selection, the focus and how
// far a text is scrolled.
export function patch(parent, wanted) {
  const old = [...parent.childNodes];
  const children = wanted.map((node) => {
    const i = old.findIndex((child) => child.nodeName === node.nodeName && child.dataset?.key === node.dataset?.key);
    return i < 0 ? node : update(old.splice(i, 1)[0], node);
  });
  for (const node of old) node.remove();
  children.forEach((node, i) => {
    // Moving a node would take the focus from it, so the others make way.
    while (node.contains(document.activeElement) && parent.childNodes[i] !== node) parent.childNodes[i].remove();
    if (parent.childNodes[i] !== node) parent.insertBefore(node, parent.childNodes[i] ?? null);
  });
}

function update(node, wanted) {
  if (node.isEqualNode(wanted)) return node;
  if (node.nodeType === Node.TEXT_NODE) return Object.assign(node, { data: wanted.data });
  for (const name of node.getAttributeNames()) if (!wanted.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of wanted.attributes) node.setAttribute(name, value);
  patch(node, [...wanted.childNodes]);
  return node;
}

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });

export const brief = (n) => (n < 0 ? "–" : compact.format(n));

export const exact = (n) => (n < 0 ? "–" : n.toLocaleString("en"));

// short keeps both ends of a name that would fill the screen.
export const short = (name) => (name.length > 80 ? `${name.slice(0, 50)}…${name.slice(-25)}` : name);

// An offset has no separators, so that it can be pasted into a command.
export const offset = (n) => (n < 0 ? "–" : String(n));

export const plural = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;

export function span(nanoseconds) {
  const seconds = nanoseconds / 1e9;
  for (const [size, unit] of [[86400, "d"], [3600, "h"], [60, "min"]]) {
    if (seconds >= 2 * size) return `${Math.round(seconds / size)} ${unit}`;
  }
  return `${seconds < 10 ? Math.round(seconds * 10) / 10 : Math.round(seconds)} s`;
}

export const clock = (time) => new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "medium", hourCycle: "h23" });

export const pill = (status, text = status) => el("span", `pill ${status}`, text);

function shape(tag, attributes) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

// chart draws samples up to its right edge, on an axis of so many steps, from zero to their peak.
export function chart(kind, samples, steps) {
  const svg = shape("svg", { class: `chart ${kind}`, viewBox: `0 0 ${steps} 100`, preserveAspectRatio: "none", "aria-hidden": true });
  const peak = Math.max(1, ...samples);
  const start = steps - samples.length + 1;
  const line = samples.map((value, i) => `${start + i},${97 - (92 * value) / peak}`).join(" ");
  svg.append(shape("polygon", { points: `${start},100 ${line} ${steps},100` }), shape("polyline", { points: line }));
  return svg;
}
