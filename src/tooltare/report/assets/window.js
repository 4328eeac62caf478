// A curve is {label, remark, totals, bases, ceiling, compactions, breaks}; the last two hold indexes of turns.
function showWindows(curves) {
  const chart = document.getElementById("window");
  const choice = document.getElementById("session");
  const readout = document.getElementById("turn");
  const [LEFT, RIGHT, TOP, BOTTOM] = [58, 10, 18, 24];

  function add(tag, attributes, text = "") {
    const shape = document.createElementNS(chart.namespaceURI, tag);
    for (const [name, value] of Object.entries(attributes)) shape.setAttribute(name, value);
    shape.textContent = text;
    return chart.appendChild(shape);
  }

  // The round step that divides a range into at most `count` parts.
  function step(range, count) {
    const power = 10 ** Math.floor(Math.log10(Math.max(range / count, 1)));
    return [1, 2, 5, 10].map((factor) => factor * power).find((size) => range / size <= count);
  }

  function draw() {
    const { remark, totals, bases, ceiling, compactions, breaks } = curves[choice.selectedIndex];
    const [right, bottom] = [chart.clientWidth - RIGHT, chart.clientHeight - BOTTOM];
    const peak = totals.reduce((most, total) => Math.max(most, total), 1);
    // A distant ceiling would flatten the curve, so it is named but not drawn.
    const near = ceiling && ceiling <= 5 * peak;
    const top = near ? Math.max(ceiling, peak) : 1.2 * peak;
    const width = (right - LEFT) / totals.length;
    const x = (turn) => LEFT + (turn + 0.5) * width;
    const y = (tokens) => bottom - (tokens / top) * (bottom - TOP);
    const line = (values) => [`${LEFT},${y(values[0])}`, ...values.map((v, i) => `${x(i)},${y(v)}`), `${right},${y(values.at(-1))}`].join(" ");
    const area = (values) => `${LEFT},${bottom} ${line(values)} ${right},${bottom}`;

    chart.replaceChildren();
    document.getElementById("remark").textContent = remark;
    for (let tokens = 0; tokens <= top; tokens += step(top, 5)) {
      add("line", { class: "grid", x1: LEFT, x2: right, y1: y(tokens), y2: y(tokens) });
      add("text", { x: LEFT - 8, y: y(tokens) + 4, "text-anchor": "end" }, tokens.toLocaleString("en-US", { notation: "compact" }));
    }
    const every = step(totals.length, Math.max(2, Math.floor(right / 70)));
    for (let turn = every; turn <= totals.length; turn += every) {
      add("text", { x: x(turn - 1), y: bottom + 17, "text-anchor": "middle" }, turn);
    }
    add("polygon", { class: "area conversation", points: area(totals) });
    if (bases.length) add("polygon", { class: "area base", points: area(bases.map((base, turn) => Math.min(base, totals[turn]))) });
    add("polyline", { class: "total", points: line(totals) });
    if (near) add("line", { class: "ceiling", x1: LEFT, x2: right, y1: y(ceiling), y2: y(ceiling) });
    if (ceiling) {
      const label = `ceiling ${number(ceiling)}${near ? "" : " ↑"}`;
      add("text", { class: "limit", x: right, y: (near ? y(ceiling) : TOP) - 5, "text-anchor": "end" }, label);
    }
    for (const turn of compactions) add("line", { class: "compaction", x1: x(turn), x2: x(turn), y1: TOP, y2: bottom });
    for (const turn of breaks) add("circle", { class: "break", cx: x(turn), cy: y(totals[turn]), r: 4 });

    const cursor = add("circle", { class: "cursor", r: 4 });
    let shown = 0;
    function point(turn) {
      shown = Math.min(Math.max(turn, 0), totals.length - 1);
      cursor.setAttribute("cx", x(shown));
      cursor.setAttribute("cy", y(totals[shown]));
      readout.textContent = [
        `Turn ${number(shown + 1)}: ${number(totals[shown])} tokens`,
        bases.length && `${number(bases[shown])} of them base`,
        compactions.includes(shown) && "after a compaction",
        breaks.includes(shown) && "the cached prefix broke",
      ].filter(Boolean).join(", ");
    }
    chart.onpointermove = (event) => point(Math.floor((event.clientX - chart.getBoundingClientRect().x - LEFT) / width));
    chart.onkeydown = (event) => {
      const turn = { ArrowLeft: shown - 1, ArrowRight: shown + 1, Home: 0, End: totals.length }[event.key];
      if (turn === undefined) return;
      event.preventDefault();
      point(turn);
    };
    point(totals.length);
  }

  choice.append(...curves.map((curve) => element("option", curve.label)));
  choice.onchange = draw;
  whenResized(chart, draw);
}
