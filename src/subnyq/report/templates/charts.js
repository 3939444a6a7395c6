// Draws a stretch of a study: as a waveform, or by its heart rate.
const INK = "#1b2430", SOFT = "#5b6675", FLAG = "#b3261e", CALM = "#2b6a8f", PALE = "#d5e3ec";
const COLOURS = Array.from({ length: 16 }, (_, at) => getComputedStyle(document.body).getPropertyValue(`--c${at}`));
const LANE = 16, AXIS = 14, FASTEST_BPM = 220;
const STEPS_S = [0.2, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 10800, 21600, 43200, 86400, 172800, 604800];

export function lengthOf(seconds) {
  if (seconds < 60) return `${+seconds.toFixed(1)} s`;
  const minutes = Math.floor(seconds / 60);
  if (minutes >= 2880) return `${+(minutes / 1440).toFixed(1)} days`;
  return minutes < 60 ? `${minutes} min ${Math.floor(seconds % 60)} s` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

// The node's own clock, as it is written, and not this computer's.
export function clock(study, time_s, { withDay = true } = {}) {
  const segment = study.segments.findLast((each) => each.start_s <= time_s);
  if (segment?.start) {
    const first = Date.parse(`${segment.start.replace(/[+-]\d\d:\d\d$/, "")}Z`);
    const text = new Date(first + 1000 * (time_s - segment.start_s)).toUTCString();
    return (withDay ? text.slice(5, 12) : "") + text.slice(-12, -4);
  }
  const whole = Math.floor(time_s), two = (count) => String(Math.floor(count) % 60).padStart(2, "0");
  return `${Math.floor(whole / 3600)}:${two(whole / 60)}:${two(whole)}`;
}

export class Chart {
  constructor(canvas, study, view) {
    const { clientWidth: width, clientHeight: height } = canvas;
    Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    Object.assign(this, { pen: canvas.getContext("2d"), study, view, width, bottom: height - AXIS });
    this.pen.scale(devicePixelRatio, devicePixelRatio);
    this.pen.font = "11px system-ui, sans-serif";
    this.perSecond = width / view.length_s;
  }

  x(time_s) { return (time_s - this.view.start_s) * this.perSecond; }

  box({ start_s, end_s }, colour, top = 0, bottom = this.bottom) {
    const left = Math.max(this.x(start_s), -1), right = Math.min(this.x(end_s), this.width + 1);
    this.pen.fillStyle = colour;
    if (right >= left) this.pen.fillRect(left, top, Math.max(right - left, 1), bottom - top);
    return [left, right];
  }

  text(text, x, y, colour = SOFT, textAlign = "center") {
    Object.assign(this.pen, { fillStyle: colour, textAlign }).fillText(text, x, y);
  }

  caption(text, [left, right], y, colour) {
    if (right - left > this.pen.measureText(text).width + 6) this.text(text, (left + right) / 2, y, colour);
  }

  lines(segments, strokeStyle, lineWidth = 1) {
    const pen = Object.assign(this.pen, { strokeStyle, lineWidth, lineJoin: "round" });
    pen.beginPath();
    for (const points of segments) points.forEach(([x, y], at) => (at ? pen.lineTo(x, y) : pen.moveTo(x, y)));
    pen.stroke();
  }

  upright(time_s, colour, width = 1) {
    this.lines([[[this.x(time_s), 0], [this.x(time_s), this.bottom]]], colour, width);
  }

  times(step_s, offset_s = 0) {
    const first = Math.ceil((this.view.start_s + offset_s) / step_s) * step_s - offset_s;
    return Array.from({ length: this.view.length_s / step_s + 1 }, (_, at) => first + at * step_s);
  }

  // The labels above, and the times below.
  frame({ windows }, lane = LANE) {
    const { study } = this, stretches = [];
    for (const each of windows) {
      const last = stretches.at(-1), name = each.label + (each.reason ? `: ${each.reason}` : "");
      if (last?.name === name && this.x(each.start_s) - this.x(last.end_s) < 2) last.end_s = each.end_s;
      else stretches.push({ ...each, name });
    }
    const isFlagged = (each) => study.flagged.includes(each.label);
    for (const each of stretches.toSorted((one, other) => isFlagged(one) - isFlagged(other))) {
      const own = study.flagged.length ? PALE : COLOURS[study.labels.indexOf(each.label) % COLOURS.length];
      const colour = isFlagged(each) ? FLAG : each.label === "unreadable" ? "#8a8f98" : each.label === "unknown" ? "#3d434b" : own;
      this.caption(each.name, this.box(each, colour, 0, lane), lane / 2 + 4, colour === PALE ? INK : "#fff");
    }
    const step_s = STEPS_S.slice(1).find((each) => each * this.perSecond > 105) ?? 2419200;
    const offset_s = clock(study, 0, { withDay: false }).split(":").reduce((sum, part) => 60 * sum + +part, 0);
    for (const time_s of this.times(step_s, offset_s).filter((each) => each >= 0 && each <= study.duration_s)) {
      this.lines([[[this.x(time_s), this.bottom], [this.x(time_s), this.bottom + AXIS]]], SOFT);
      this.text(clock(study, time_s + 1e-3, { withDay: step_s >= 10800 }), this.x(time_s) + 3, this.bottom + 11, SOFT, "left");
    }
  }

  // An ECG keeps the proportions of its paper, down to a size that can still be read.
  waveform(data, gain) {
    const { study, bottom } = this, top = LANE + 26, valid = data.samples.filter((each) => each !== null);
    const high = Math.max(...valid), low = Math.min(...valid);
    const wanted = study.is_ecg ? Math.min(Math.max(0.4 * this.perSecond, 38), 90) : Infinity;
    const perUnit = gain * Math.min(wanted, (0.95 * (bottom - top)) / (high - low || 1));
    const y = (value) => (top + bottom) / 2 - (value - (high + low) / 2) * perUnit;
    for (const [step_s, step, colour] of study.is_ecg ? [[0.04, 0.1, "#fbe6e6"], [0.2, 0.5, "#efbcbc"]] : []) {
      if (step_s * this.perSecond < 4) continue;
      const rise = valid.length ? step * perUnit : step_s * this.perSecond;
      this.lines(this.times(step_s).map((each) => [[this.x(each), top], [this.x(each), bottom]]), colour);
      const heights = Array.from({ length: rise < 3 ? 0 : (bottom - top) / rise + 1 }, (_, at) => bottom - at * rise);
      this.lines(heights.map((each) => [[0, each], [this.width, each]]), colour);
    }
    this.quality(data, top);
    const pieces = [[]], step_s = (data.end_s - data.start_s) / data.samples.length;
    data.samples.forEach((value, at) => {
      // A line through a gap would read as a stopped heart.
      if (value !== null) pieces.at(-1).push([this.x(data.start_s + at * step_s), y(value)]);
      else if (pieces.at(-1).length) pieces.push([]);
    });
    this.lines(pieces, "#111", 1.2);
    if (valid.length) {
      const size = study.is_ecg ? 1 : +((high - low) / 4).toPrecision(1);
      this.lines([[[5, bottom - 4], [5, bottom - 4 - size * perUnit]]], CALM, 3);
      this.text(`${size} ${study.unit}`, 10, bottom - 6, CALM, "left");
    }
    for (const beat of data.beats ?? []) {
      const x = this.x(beat.time_s), room = beat.interval_s * this.perSecond, isEctopic = beat.type === "V";
      this.text(this.perSecond > 20 || isEctopic ? beat.type : "·", x, top - 3, isEctopic ? FLAG : INK);
      if (room > 32) this.text(Math.round(1000 * beat.interval_s), x - room / 2, top - 13);
    }
  }

  quality({ windows }, top) {
    const stretches = [];
    for (const each of windows) {
      const absent = each.reason === "link" ? "never arrived" : each.reason === "lead off" ? "no signal" : "not rebuilt";
      const note = !each.reconstructed ? absent : each.coarse ? "coarse: don't judge the shapes" : "";
      if (stretches.at(-1)?.note === note) stretches.at(-1).end_s = each.end_s;
      else stretches.push({ ...each, note });
    }
    for (const each of stretches.filter(({ note }) => note)) {
      const edges = this.box(each, each.reconstructed ? "#ffd66b55" : "#e9ebee", top);
      this.caption(each.note, edges, each.reconstructed ? top + 13 : (top + this.bottom) / 2, INK);
    }
  }

  rates({ beats = [], rates = [] }, lane = LANE) {
    const y = (bpm) => this.bottom - (Math.min(bpm, FASTEST_BPM) / FASTEST_BPM) * (this.bottom - lane - 2);
    this.box({ start_s: 0, end_s: this.study.duration_s }, "#f3f5f7", lane);
    for (const bpm of this.bottom > 60 ? [50, 100, 150] : []) {
      this.lines([[[0, y(bpm)], [this.width, y(bpm)]]], "#dfe3e8");
      this.text(bpm === 150 ? "150 bpm" : bpm, 2, y(bpm) - 1, SOFT, "left");
    }
    this.lines(rates.map(([time_s, low, high]) => [[this.x(time_s), y(low) + 1], [this.x(time_s), y(high)]]), CALM, 1.2);
    const size = beats.length > this.width / 2 ? 1.5 : 3;
    for (const beat of beats.filter((each) => each.interval_s)) {
      this.pen.fillStyle = beat.type === "V" ? FLAG : CALM;
      this.pen.fillRect(this.x(beat.time_s) - size / 2, y(60 / beat.interval_s) - size / 2, size, size);
    }
  }

  finding(span) {
    this.box(span, "#b3261e12", LANE);
    for (const edge of [span.start_s, span.end_s]) this.upright(edge, FLAG, 1.5);
  }

  calipers([from_s, to_s]) {
    const apart_s = Math.abs(to_s - from_s), y = this.bottom - 22;
    for (const edge of [from_s, to_s]) this.upright(edge, "#b36b00", 1.5);
    this.lines([[[this.x(from_s), y], [this.x(to_s), y]]], "#b36b00", 1.5);
    if (apart_s) this.text(measured(apart_s), this.x((from_s + to_s) / 2), y - 4, "#6b4300");
  }
}

export const measured = (seconds) =>
  seconds < 6 ? `${Math.round(1000 * seconds)} ms, ${Math.round(60 / seconds)} a minute` : lengthOf(seconds);
