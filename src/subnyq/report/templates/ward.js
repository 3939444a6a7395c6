import { byId, element, say } from "./dom.js";

const [table, find] = ["ward", "find"].map(byId);

function ago(seconds) {
  if (seconds < 90) return `${Math.max(0, Math.round(seconds))} s ago`;
  if (seconds < 5400) return `${Math.round(seconds / 60)} min ago`;
  return `${Math.round(seconds / 3600)} h ago`;
}

async function close({ node, study }) {
  if (!confirm(`Close the study on ${node}? The node must be restarted for the next patient.`)) return;
  const response = await fetch(`close?${new URLSearchParams({ node, study })}`, { method: "POST" });
  if (!response.ok) alert(await response.text());
  refresh();
}

// Asking for the report brings the folder up to date.
async function review({ node, study, folder }) {
  const response = await fetch(`report?${new URLSearchParams({ node, study })}`);
  if (response.ok) location.assign(`review?${new URLSearchParams({ study: folder })}`);
  else alert(await response.text());
}

function cells(node, ward) {
  const soft = (text) => text && element("div", { className: "soft" }, text);
  const tags = node.findings.map(({ kind, ago_s }) =>
    element("span", { className: ago_s === null ? "tag now" : "tag" }, ago_s === null ? kind : `${kind} ${ago(ago_s)}`));
  const label = node.label && node.label + (node.reason ? `: ${node.reason}` : "");
  const lost = node.lost_frames && `${node.lost_frames} lost`;
  return [
    element("td", { className: ward.flagged.includes(node.label) ? "flag" : "" }, label),
    ...(table.dataset.hasRate === "1" ? [element("td", {}, node.rate_bpm && `${Math.round(node.rate_bpm)} bpm`)] : []),
    element("td", {}, ...tags),
    element("td", { className: ["silent", "fault"].includes(node.link) ? "flag" : "" }, node.link, soft(lost), soft(node.problem)),
    element("td", {}, ago(ward.time - node.heard)),
  ];
}

// A row keeps its link and its button, so that neither loses the focus or a click.
const rows = new Map();
function row(node, ward) {
  const href = `report?${new URLSearchParams({ node: node.node })}`;
  const own = rows.get(node.study) ?? element("tr", {},
    element("td", {}, element("a", { href }, node.node)),
    element("td", {}, element("button", { onclick: () => review(node) }, "Review"), " ", element("button", { onclick: () => close(node) }, "Close study")));
  while (own.cells.length > 2) own.deleteCell(1);
  own.firstChild.after(...cells(node, ward));
  own.className = node.urgency ?? "";
  return [node.study, own];
}

function show(ward) {
  const shown = ward.nodes.map((node) => row(node, ward)), body = table.tBodies[0];
  rows.clear();
  shown.forEach(([study, own], place) => {
    rows.set(study, own);
    if (body.rows[place] !== own) body.insertBefore(own, body.rows[place] ?? null);
  });
  while (body.rows.length > shown.length) body.deleteRow(-1);
  const counts = Object.entries(ward.links).map(([link, count]) => `${count.toLocaleString("en")} ${link}`);
  say("counts", counts.join(" · ") || "No node has been heard yet.");
  say("more", ward.found > shown.length ? `${(ward.found - shown.length).toLocaleString("en")} less urgent nodes are not shown.` : "");
  say("refusals", ...(ward.refusals.length ? [element("h2", {}, "Refused")] : []), ...ward.refusals.map((each) =>
    element("p", {}, element("b", {}, each.node), ` ${ago(ward.time - each.time)}: ${each.message}`)));
}

async function refresh() {
  let problem;
  try {
    const response = await fetch(`nodes?${new URLSearchParams({ find: find.value })}`, { signal: AbortSignal.timeout(5000) });
    const ward = await response.json();
    show(ward);
    problem = ward.problem;
  } catch {
    problem = "The service doesn't answer";
  }
  say("problem", problem ? `${problem}. What is shown may be out of date.` : "");
  table.classList.toggle("stale", Boolean(problem));
}

find.oninput = refresh;
refresh();
setInterval(refresh, 2000);
