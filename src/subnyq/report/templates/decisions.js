// From what a reviewer says of a finding to the rows of corrections.csv that are added and removed.
const rowOf = ({ start_s, end_s }, label, kind = "") => ({ start_s, end_s, label, kind });
const lasts = ({ start_s, end_s }) => end_s - start_s > 1e-3;

// `now` is what the finding is to become. A label of null rejects it.
export function change(study, finding, now) {
  if (finding.kind) {
    const remove = finding.row ? [finding.row] : [];
    if (now.label !== null) return { remove, add: [rowOf(now, now.label, finding.is_added ? now.label : finding.kind)] };
    return { remove, add: finding.is_added ? [] : [rowOf(finding, "rejected", finding.kind)] };
  }
  const before = { start_s: Math.min(finding.start_s, finding.now.start_s), end_s: Math.max(finding.end_s, finding.now.end_s) };
  if (now.label === null) return { remove: [], add: [rowOf(before, study.otherwise)] };
  // What an edge gives up goes to the neighbour.
  const neighbour = (time_s) => (study.flagged.length ? null : study.findings.find(
    (each) => each !== finding && each.now.start_s <= time_s && time_s < each.now.end_s)?.now.label) ?? study.otherwise;
  const { start_s, end_s } = finding.now;
  const rows = [
    rowOf({ start_s, end_s: now.start_s }, neighbour(start_s - 0.01)),
    rowOf(now, now.label),
    rowOf({ start_s: now.end_s, end_s }, neighbour(end_s + 0.01)),
  ];
  return { remove: [], add: rows.filter(lasts) };
}

export function addition(study, span, label) {
  return { remove: [], add: [rowOf(span, label, study.labels.includes(label) ? "" : label)] };
}

export function outcome(study, finding) {
  const { now } = finding, isMoved = Math.abs(now.start_s - finding.start_s) + Math.abs(now.end_s - finding.end_s) > 0.01;
  if (now.label !== finding.label) return ["rejected", study.otherwise].includes(now.label) ? "rejected" : `now ${now.label}`;
  if (finding.is_added) return "added";
  return isMoved ? "moved" : finding.is_decided ? "accepted" : "";
}
