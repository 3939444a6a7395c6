// The review page: its state, its keys, and its requests.
import { Chart, clock, lengthOf, measured } from "./charts.js";
import { addition, change, outcome } from "./decisions.js";
import { byId, element, say } from "./dom.js";

const id = new URLSearchParams(location.search).get("study") ?? ".";
const AROUND = 12, LISTED = 11, PIXELS_A_ROW = 950;
let study, finding, calipers = null, gain = 1, isMeasuring = false, isAdding = false;
const view = { start_s: 0, length_s: 1 }, drawn = {};

const clamp = (value, least, most) => Math.max(least, Math.min(value, most));
const centre = () => view.start_s + view.length_s / 2;
const keyOf = (each) => each && [each.kind, each.label, each.start_s].join();
const titleOf = (each) => (each.kind ? study.kinds[each.kind] : each.label);
const listed = () => study.findings.filter((each) => ["", titleOf(each)].includes(byId("only").value));
const kept = (name, value) => value === undefined
  ? JSON.parse(sessionStorage.getItem([name, id, study.mark])) : sessionStorage.setItem([name, id, study.mark], JSON.stringify(value));

async function ask(path, query, body) {
  const asked = { study: id, ...(study && { mark: study.mark }), ...query };
  const response = await fetch(body ? path : `${path}?${new URLSearchParams(asked)}`,
    body && { method: "POST", body: JSON.stringify({ ...asked, ...body }) })
    .catch(() => { throw new Error("subnyq doesn't answer. Start it again, and open the link that it prints."); });
  if (!response.ok) throw Object.assign(new Error(await response.text()), { status: response.status });
  return response.json();
}

// Each action sees the outcome of the one before, however quickly the keys come.
let queue = Promise.resolve();
function act(action) {
  queue = queue.then(action).catch((error) => say("problem", error.message));
}

// Drawing

const views = {
  trace: () => view,
  around: () => ({ start_s: centre() - (AROUND * view.length_s) / 2, length_s: AROUND * view.length_s }),
  overview: () => ({ start_s: 0, length_s: study.duration_s }),
};

function draw(name) {
  const data = drawn[name], chart = new Chart(byId(name), study, views[name]());
  if (!data) return;
  const hasRates = Object.keys(study.kinds).length, isWaveform = name === "trace" && data.samples && (study.has_waveform || hasRates);
  if (isWaveform) chart.waveform(data, gain);
  else if (hasRates) chart.rates(data);
  chart.frame(data, isWaveform || hasRates ? undefined : chart.bottom);
  if (name !== "overview" && finding) chart.finding(finding.now);
  if (name !== "trace") return chart.box({ start_s: view.start_s, end_s: view.start_s + view.length_s }, name === "around" ? "#1b243022" : "#1b2430aa");
  chart.upright(centre(), "#2b6a8f88");
  if (calipers) chart.calipers(calipers);
}

// One request a chart is under way at a time, and the next is for wherever the view is by then.
const loading = {};
async function load(name) {
  draw(name);
  if (loading[name]) return void (loading[name] = "again");
  loading[name] = true;
  byId(name).ariaBusy = "true";
  try {
    drawn[name] = await ask("trace", views[name]());
    draw(name);
  } catch (error) {
    say("problem", error.message);
  }
  const isStale = loading[name] === "again";
  loading[name] = false;
  if (isStale) load(name);
  else byId(name).ariaBusy = "false";
}

function look(time_s, length_s = view.length_s) {
  view.length_s = clamp(length_s, 0.5, Math.max(1.1 * study.duration_s, study.row_s));
  view.start_s = clamp(time_s, 0, study.duration_s) - view.length_s / 2;
  load("trace");
  load("around");
  draw("overview");
  showStatus();
}

function showStatus() {
  const apart = calipers && Math.abs(calipers[1] - calipers[0]);
  say("status", `The line is at ${clock(study, centre())}, and ${lengthOf(view.length_s)} are shown.${apart ? ` Calipers: ${measured(apart)}.` : ""}`);
}

function select(next) {
  finding = next;
  isAdding = false;
  show();
  const row_s = study.row_s * clamp(byId("trace").clientWidth / PIXELS_A_ROW, 0.55, 2);
  if (!finding) return look(row_s / 2, row_s);
  const { start_s, end_s } = finding.now;
  if (!study.has_waveform && !Object.keys(study.kinds).length) return look((start_s + end_s) / 2, Math.max(3 * (end_s - start_s), row_s));
  if (finding.kind && end_s - start_s < 10) return look((start_s + end_s) / 2, Math.max(row_s, end_s - start_s + 4));
  look(end_s - start_s < 0.8 * row_s ? (start_s + end_s) / 2 : start_s + 0.25 * row_s, row_s);
}

function figures({ verdict, seconds }) {
  const readable_s = Object.values(seconds).reduce((sum, each) => sum + each) - seconds.unreadable;
  const burdens = study.flagged.map((label) => `${label} burden ${readable_s > 0.001 ? (100 * seconds[label] / readable_s).toFixed(1) : "-"}%`);
  return [verdict, ...burdens].join(" · ");
}

function show() {
  const findings = listed(), at = findings.indexOf(finding), left = findings.filter((each) => !each.is_decided).length;
  kept("finding", keyOf(finding) ?? null);
  say("problem", study.problem);
  say("figures", element("b", { id: "reviewed" }, figures(study.reviewed)), element("br"),
    element("span", { className: "soft" }, study.corrections.length ? `The model alone: ${figures(study.model)}` : "Not reviewed"));
  say("progress", findings.length ? `${left.toLocaleString("en")} of ${findings.length.toLocaleString("en")} to decide` : "No findings");
  const note = (each) => `${clock(study, each.now.start_s)} · ${lengthOf(each.now.end_s - each.now.start_s)}`
    + (each.is_added ? "" : ` · ${Math.round(100 * each.confidence)}% sure`);
  say("finding", ...(finding ? [`${titleOf(finding)} `, element("span", { className: "soft" }, [note(finding), outcome(study, finding)].filter(Boolean).join(" · "))] : []));
  const first = clamp(at - 3, 0, findings.length - LISTED);
  say("list", ...findings.slice(first, first + LISTED).map((each) =>
    element("li", { ariaCurrent: each === finding ? "true" : null, onclick: () => act(() => select(find(keyOf(each)))) },
      element("b", {}, outcome(study, each)), titleOf(each), element("span", { className: "soft" }, note(each)))));
  say("labels", element("span", { className: "soft" }, isAdding ? "Call the calipers' stretch" : "Relabel as"),
    ...choices().map((label, place) => button([LABEL_KEYS[place] ?? "", label, () => relabel(label)])));
  byId("looking").querySelector("[data-key=m]").ariaPressed = String(isMeasuring);
  byId("trace").classList.toggle("measuring", isMeasuring);
}

// Deciding

const find = (key) => study.findings.find((each) => keyOf(each) === key);
const choices = () => {
  const kinds = Object.keys(study.kinds);
  return isAdding ? [...study.labels, ...kinds] : !finding ? [] : finding.kind ? kinds : study.labels;
};

function take(latest) {
  const key = keyOf(finding), at = study.findings.indexOf(finding);
  study = latest;
  finding = find(key) ?? study.findings[clamp(at, 0, study.findings.length - 1)];
  show();
  Object.keys(views).forEach(load);
}

async function send(add, remove = []) {
  try {
    take(await ask("decide", {}, { add, remove, known: study.corrections }));
  } catch (error) {
    if (error.status === 409) take(await ask("findings"));
    throw error;
  }
}

async function decide(rows) {
  const key = keyOf(finding);
  await send(rows);
  kept("done", [...(kept("done") ?? []), { rows, key }]);
}

async function judge(label) {
  if (!finding) return;
  await decide(change(study, finding, { ...finding.now, label }));
  select(nextOpen() ?? finding);
}

function nextOpen() {
  const findings = listed(), isOpen = (each) => !each.is_decided;
  return findings.slice(Math.max(0, findings.indexOf(finding))).find(isOpen) ?? findings.find(isOpen);
}

async function relabel(label) {
  if (!isAdding) return judge(label);
  const [start_s, end_s] = calipers.map((each) => +each.toFixed(2)).sort((one, other) => one - other);
  await decide(addition(study, { start_s, end_s }, label));
  [isAdding, calipers] = [false, null];
  finding = study.findings.findLast(({ now }) => now.label === label && now.start_s < end_s && start_s < now.end_s) ?? finding;
  show();
  draw("trace");
}

async function moveEdge(edge) {
  if (!finding) return;
  const label = outcome(study, finding) === "rejected" ? finding.label : finding.now.label;
  const now = { ...finding.now, label, [edge]: Math.min(+centre().toFixed(2), study.duration_s) };
  if (Math.max(now.start_s, finding.start_s) >= Math.min(now.end_s, finding.end_s)) {
    throw new Error("That would leave nothing of the finding. Pan so that the line is where its edge belongs.");
  }
  await decide(change(study, finding, now));
}

async function undo() {
  const done = kept("done") ?? [], last = done.pop();
  if (!last) throw new Error("This tab has made no decision that it could undo.");
  await send([], last.rows);
  kept("done", done);
  select(find(last.key) ?? finding);
}

function beginAdding() {
  if (!calipers || Math.abs(calipers[1] - calipers[0]) < 0.02) throw new Error("Set the calipers around the stretch first.");
  isAdding = !isAdding;
  show();
}

// Keys, buttons and the pointer

const step = (by, findings = listed()) => select(findings[clamp(findings.indexOf(finding) + by, 0, findings.length - 1)]);
const pan = (share) => look(centre() + share * view.length_s);
const zoom = (factor) => look(centre(), view.length_s * factor);
function setCalipers(times) {
  calipers = times;
  isAdding &&= Boolean(times);
  show();
  showStatus();
  draw("trace");
}

const LABEL_KEYS = [..."1234567890qwtyiopdfghlzxvb"];
const DECIDING = [
  ["a", "Accept", () => judge(outcome(study, finding ?? { now: {} }) === "rejected" ? finding.label : finding?.now.label)],
  ["r", "Reject", () => judge(null)],
  ["u", "Undo", undo],
  ["k", "Previous", () => step(-1)],
  ["j", "Next", () => step(1)],
  ["[", "Move start to the line", () => moveEdge("start_s")],
  ["]", "Move end to the line", () => moveEdge("end_s")],
  ["n", "New finding", beginAdding],
];
const LOOKING = [
  ["s", "Its start", () => finding && look(finding.now.start_s)],
  ["e", "Its end", () => finding && look(finding.now.end_s)],
  ["←", "Earlier", ({ shiftKey }) => pan(shiftKey ? -0.02 : -0.25)],
  ["→", "Later", ({ shiftKey }) => pan(shiftKey ? 0.02 : 0.25)],
  ["+", "Zoom in", () => zoom(0.5)],
  ["-", "Zoom out", () => zoom(2)],
  ["*", "Gain", () => { gain = gain < 4 ? 2 * gain : 1; draw("trace"); }],
  ["c", "Caliper at the line", () => setCalipers(calipers?.[0] === calipers?.[1] && calipers ? [calipers[0], centre()] : [centre(), centre()])],
  ["m", "Drag calipers", () => { isMeasuring = !isMeasuring; show(); }],
];
const ALIASES = { ArrowLeft: "←", ArrowRight: "→", ArrowUp: "k", ArrowDown: "j", "=": "+" };

function button([key, title, action]) {
  const made = element("button", { onclick: (event) => act(() => action(event)) }, key && element("kbd", {}, key), title);
  made.dataset.key = key;
  return made;
}

function onKey(event) {
  if (event.target === byId("only")) return;
  const isControl = (event.ctrlKey && !event.altKey) || event.metaKey; // AltGr types [ and ]
  const key = isControl ? event.key === "z" && "u" : ALIASES[event.key] ?? event.key.toLowerCase();
  const own = [...DECIDING, ...LOOKING].find(([each]) => each === key);
  if (key === "escape") act(() => setCalipers(null));
  if (!(own || LABEL_KEYS.includes(key)) || (event.altKey && key.match(/[←→]/))) return;
  event.preventDefault();
  // A key that is held down must not decide findings that nobody has seen.
  if (event.repeat && !(LOOKING.includes(own) || "jk".includes(key))) return;
  act(() => (own ? own[2](event) : choices()[LABEL_KEYS.indexOf(key)] && relabel(choices()[LABEL_KEYS.indexOf(key)])));
}

function listen() {
  const trace = byId("trace");
  const timeAt = (name, { offsetX }) => views[name]().start_s + (offsetX / byId(name).clientWidth) * views[name]().length_s;
  trace.onpointerdown = (down) => {
    const held_s = timeAt("trace", down), measures = isMeasuring || down.shiftKey;
    trace.setPointerCapture(down.pointerId);
    trace.onpointermove = (move) => (measures ? setCalipers([held_s, clamp(timeAt("trace", move), 0, study.duration_s)])
      : look(centre() + held_s - timeAt("trace", move)));
  };
  trace.onlostpointercapture = () => (trace.onpointermove = null);
  trace.onwheel = (event) => {
    event.preventDefault();
    const factor = 1.002 ** event.deltaY, held_s = timeAt("trace", event);
    look(held_s + (centre() - held_s) * factor + (event.deltaX / trace.clientWidth) * view.length_s, view.length_s * factor);
  };
  for (const name of ["around", "overview"]) byId(name).onclick = (event) => look(timeAt(name, event));
  byId("only").onchange = ({ target }) => {
    target.blur(); // or it would take the keys
    act(() => select(nextOpen() ?? listed()[0]));
  };
  onkeydown = onKey;
  onresize = () => Object.keys(views).forEach(draw);
  onfocus = () => act(async () => take(await ask("findings")));
}

act(async () => {
  study = await ask("findings");
  document.title = `${study.name} · review`;
  say("name", study.name);
  say("facts", [lengthOf(study.duration_s), study.lead && `lead ${study.lead}`, !study.has_waveform && "no waveform was rebuilt: judge by the times, or by the recording"].filter(Boolean).join(" · "));
  byId("report").href = `reviewed?${new URLSearchParams({ study: id })}`;
  byId("caveat").hidden = !study.is_ecg;
  say("deciding", ...DECIDING.map(button));
  say("looking", ...LOOKING.map(button));
  byId("only").append(...[...new Set(study.findings.map(titleOf))].sort().map((title) => new Option(title, title)));
  listen();
  select(find(kept("finding")) ?? nextOpen() ?? listed()[0]);
  load("overview");
});
