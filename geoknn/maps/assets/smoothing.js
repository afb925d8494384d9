// The published figures and the smoothed surface, side by side.
(() => {
  "use strict";
  const { Painting, Shapes, Surface, Dots, element, figure, tipRow } = geoknn;
  const MOST_NAMES = 14;

  function moveTogether(maps) {
    let leading = false;
    for (const [leader, follower] of [maps, [...maps].reverse()]) {
      leader.on("move", () => {
        if (leading) return;
        leading = true;
        follower.setView(leader.getCenter(), leader.getZoom(), { animate: false });
        leading = false;
      });
    }
  }

  /** Borders fade as districts shrink on the screen, or they would hide the colours. */
  function paintBorders(context, view, path, count, strength) {
    const across = Math.min(view.width, view.height) / Math.sqrt(count);
    context.lineWidth = across > 60 ? 0.9 : 0.5;
    context.strokeStyle = `rgba(255, 255, 255, ${strength * Math.min(1, across / 50)})`;
    if (across < 6) return;
    context.globalCompositeOperation = "source-atop";
    context.stroke(path);
    // Under the fill, only the outer edge shows.
    context.globalCompositeOperation = "destination-over";
    Object.assign(context, { lineWidth: 1.6, strokeStyle: "#9a978f" });
    context.stroke(path);
  }

  /** Names in order of importance, as far as they stay well apart. */
  function paintPlaces(context, view, { x, y, names }) {
    context.font = `600 11.5px ${getComputedStyle(context.canvas).fontFamily}`;
    Object.assign(context, { textAlign: "center", textBaseline: "middle", lineWidth: 2.5 });
    Object.assign(context, { strokeStyle: "rgba(255, 255, 255, 0.85)", fillStyle: "#1c1c1a" });
    const placed = [];
    for (let i = 0; i < names.length && placed.length < MOST_NAMES; i++) {
      const [left, top] = [(x[i] - view.west) * view.scale, (view.north - y[i]) * view.scale];
      if (Math.abs(top - view.height / 2) > view.height / 2 - view.margin.y - 10) continue;
      const half = context.measureText(names[i]).width / 2;
      if (Math.abs(left - view.width / 2) > view.width / 2 - view.margin.x - half) continue;
      const crowds = (other) =>
        Math.abs(other.left - left) < other.half + half + 36 && Math.abs(other.top - top) < 56;
      if (placed.some(crowds)) continue;
      placed.push({ left, top, half });
      context.strokeText(names[i], left, top);
      context.fillText(names[i], left, top);
    }
  }

  geoknn.kinds.smoothing = ({ map, root, data, offer, streets, setup }) => {
    const twin = L.map(root.querySelector(".gk-twin"), { ...map.options, layers: [] });
    const maps = [twin, map];
    geoknn.prepare(twin);
    twin.setView(map.getCenter(), map.getZoom());
    new ResizeObserver(() => twin.invalidateSize({ pan: false })).observe(twin.getContainer());
    moveTogether(maps);
    const followOnTwin = (leader, layer) =>
      leader.on({ add: () => layer.addTo(twin), remove: () => layer.remove() });
    followOnTwin(streets, geoknn.basemap(setup.basemap));

    const shapes = new Shapes(data.shapes);
    const dots = data.points && new Dots(data.points);
    for (const each of data.variables) each.surface = new Surface(each.surface);
    let variable = data.variables[0];

    function paintFlat(context, view) {
      const { classes, scale } = variable;
      if (dots)
        return dots.paint(context, view, dots.within(view), scale.colours, (i) => classes[i]);
      const shown = shapes.within(view);
      scale.colours.forEach((colour, k) => {
        const path = shapes.path(
          view,
          shown.filter((shape) => classes[shape] === k),
        );
        Object.assign(context, { fillStyle: colour, strokeStyle: colour, lineWidth: 0.5 });
        context.fill(path);
        context.stroke(path);
      });
      paintBorders(context, view, shapes.path(view, shown), shown.length, 0.85);
    }

    function paintSmooth(context, view) {
      const shown = shapes.within(view);
      const path = shapes.path(view, shown);
      variable.surface.paint(context, view, variable.scale, path);
      if (!dots) paintBorders(context, view, path, shown.length, 0.35);
    }

    const style = { sharp: true, depth: 1, className: "gk-fill" };
    const paintings = [
      new Painting(paintFlat, style).addTo(twin),
      new Painting(paintSmooth, style).addTo(map),
    ];
    if (dots) for (const each of maps) geoknn.ground(shapes, null, "#cfccc4").addTo(each);
    if (data.places.names.length) {
      const paint = (context, view) => paintPlaces(context, view, data.places);
      const names = L.layerGroup();
      followOnTwin(names, new Painting(paint, { depth: 2 }));
      offer(names.addTo(map), "Names");
    }

    root.querySelector(".gk-switch")?.addEventListener("change", ({ target }) => {
      variable = data.variables[target.value];
      root.querySelectorAll(".gk-legend").forEach((legend, i) => {
        legend.hidden = data.variables[i] !== variable;
      });
      for (const painting of paintings) painting.repaint();
    });

    const tips = maps.map(geoknn.tooltip);
    const marks = maps.map((each) => L.layerGroup().addTo(each));
    const pen = { color: "#1c1c1a", weight: 1.5, fill: false, interactive: false };

    function clear() {
      for (const tip of tips) tip();
      for (const group of marks) group.clearLayers();
    }

    function describe({ target, latlng, containerPoint }) {
      clear();
      const point = geoknn.toPlane(latlng);
      const shape = shapes.at(point);
      const district = dots ? dots.at(map, latlng, shape < 0 ? 10 : Infinity) : shape;
      if (district < 0) return;
      const { unit } = variable.scale;
      const written = (value) => (Number.isNaN(value) ? "no figure" : figure(value, unit));
      const count = variable.counts?.[district];
      tips[maps.indexOf(target)](
        containerPoint,
        element(
          "div",
          "gk-tip-name",
          data.names[district],
          element("span", "gk-quiet", data.codes[district]),
        ),
        count >= 0 && tipRow("Count", count.toLocaleString("en-US")),
        tipRow(dots ? "Nearest point" : "District", written(variable.figures[district])),
        tipRow("Smoothed here", written(variable.surface.at(point.x, point.y))),
      );
      marks.forEach((group, i) => {
        const ring = (at, options) => L.circleMarker(at, { ...pen, ...options }).addTo(group);
        if (dots) ring(dots.latLng(district), { radius: 6 });
        else L.polyline(shapes.rings(district), pen).addTo(group);
        if (maps[i] !== target)
          ring(latlng, { radius: 3.5, fill: true, fillColor: "#fff", fillOpacity: 1 });
      });
    }

    for (const each of maps) each.on("mousemove click", describe).on("mouseout movestart", clear);
  };
})();
