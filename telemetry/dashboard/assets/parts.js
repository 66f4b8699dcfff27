// The small pieces that the page is drawn with. Strings only ever become text nodes.

export function el(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children.filter((child) => child || child === 0));
  return node;
}

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });

export const brief = (n) => (n < 0 ? "–" : compact.format(n));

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

export const clock = (time) => new Date(time).toLocaleTimeString([], { hourCycle: "h23" });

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
