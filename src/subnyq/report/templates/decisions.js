// From what a reviewer says of a finding to the rows that corrections.csv gains.
const rowOf = ({ start_s, end_s }, label, kind = "") => ({ start_s, end_s, label, kind });
const lasts = ({ start_s, end_s }) => end_s - start_s > 1e-3;

// `now` is what the finding is to become. A label of null rejects it.
export function change(study, finding, now) {
  if (finding.kind) return [now.label === null ? rowOf(finding, "rejected", finding.kind) : rowOf(now, now.label, finding.kind)];
  const around = (span, label) => {
    const starts = [span.start_s, ...finding.holes.map((hole) => Math.max(hole.end_s, span.start_s))];
    const ends = [...finding.holes.map((hole) => Math.min(hole.start_s, span.end_s)), span.end_s];
    return starts.map((start_s, at) => rowOf({ start_s, end_s: ends[at] }, label)).filter(lasts);
  };
  const { start_s, end_s } = finding.now;
  if (now.label === null) return around(finding.now, study.otherwise);
  // What an edge gives up goes to the neighbour.
  const neighbour = (time_s) => (study.flagged.length ? null : study.findings.find(
    (each) => each !== finding && each.now.start_s <= time_s && time_s < each.now.end_s)?.now.label) ?? study.otherwise;
  return [
    ...around({ start_s, end_s: now.start_s }, neighbour(start_s - 0.01)),
    ...around(now, now.label),
    ...around({ start_s: now.end_s, end_s }, neighbour(end_s + 0.01)),
  ];
}

export const addition = (study, span, label) => [rowOf(span, label, study.labels.includes(label) ? "" : label)];

export function outcome(study, finding) {
  const { now } = finding, isMoved = Math.abs(now.start_s - finding.start_s) + Math.abs(now.end_s - finding.end_s) > 0.01;
  if (now.label !== finding.label) return ["rejected", study.otherwise].includes(now.label) ? "rejected" : `now ${now.label}`;
  if (finding.is_added) return "added";
  return isMoved ? "moved" : finding.is_decided ? "accepted" : "";
}
