// What every map has: its first view, controls, basemap and number formats.
// Data is only ever shown as text nodes, through `element` or `textContent`.
(() => {
  "use strict";
  const PROJECTION = L.Projection.SphericalMercator;

  function element(tag, className, ...children) {
    const node = document.createElement(tag);
    if (className) node.className = className;
    node.append(...children.filter((child) => child !== null && child !== ""));
    return node;
  }

  const asHtml = (text) => element("span", "", text).innerHTML;
  const toLatLng = (x, y) => PROJECTION.unproject(L.point(x, y));
  const toPlane = (latlng) => PROJECTION.project(latlng);

  /** As Unit.text in units.py. Seven digits are all that a packed number holds. */
  function figure(value, { prefix, suffix, factor, decimals }, signed = false) {
    const shown = Number(Number((value * factor).toPrecision(7)).toFixed(decimals));
    const digits = Math.abs(shown).toLocaleString("en-US", {
      minimumFractionDigits: decimals,
      maximumFractionDigits: decimals,
    });
    return (shown < 0 ? "−" : signed && shown > 0 ? "+" : "") + prefix + digits + suffix;
  }

  const percent = (fraction, signed) =>
    figure(fraction, { prefix: "", suffix: "%", factor: 100, decimals: 1 }, signed);

  const distance = (metres) =>
    metres < 999.5 ? `${Math.round(metres)} m` : `${(metres / 1000).toFixed(1)} km`;

  /** A label that follows the pointer and stays inside the map. Call it with nothing to hide it. */
  function tooltip(map) {
    const box = element("div", "gk-tip");
    box.hidden = true;
    map.getContainer().append(box);
    return (at, ...content) => {
      box.hidden = !at;
      if (!at) return;
      box.replaceChildren(...content.filter(Boolean));
      const { offsetWidth: width, offsetHeight: height } = box;
      const left = Math.max(4, Math.min(at.x + 14, map.getSize().x - width - 4));
      const top = at.y - height - 14 < 4 ? at.y + 20 : at.y - height - 14;
      box.style.transform = `translate(${Math.round(left)}px, ${Math.round(top)}px)`;
    };
  }

  const tipRow = (name, text) =>
    element("div", "gk-tip-row", element("span", "", name), element("b", "", text));

  /** Fit `bounds`, and again whenever the map changes size, until someone moves it. */
  function keepFitted(map, bounds) {
    const view = () => `${map.getCenter()} ${map.getZoom()}`;
    let fitted;
    let untouched = true;
    const fit = () => {
      const margin = Math.min(map.getSize().x, map.getSize().y) / 25;
      if (margin) map.fitBounds(bounds, { padding: [margin, margin], animate: false });
      fitted = view();
    };
    fit();
    map.on("resize", () => untouched && fit());
    new ResizeObserver(() => {
      untouched = view() === fitted;
      map.invalidateSize({ animate: false });
    }).observe(map.getContainer());
  }

  function basemap({ url, credit, zoom }) {
    return L.tileLayer(url, { attribution: asHtml(credit), maxNativeZoom: zoom, maxZoom: 20 });
  }

  function prepare(map) {
    map.setMaxZoom(20).setMinZoom(0);
    map.attributionControl.setPrefix(false);
    // Above the basemap, and below the layers that users add.
    map.createPane("geoknn").style.zIndex = 350;
  }

  // folium.Icon draws its glyphs with fonts from the network; offline it is a plain coloured pin.
  L.AwesomeMarkers ??= {
    icon({ markerColor }) {
      const pin = element("div", "gk-pin");
      pin.style.background = markerColor;
      const place = { iconSize: [24, 30], iconAnchor: [12, 30], popupAnchor: [0, -28] };
      return L.divIcon({ html: pin.outerHTML, className: "", ...place });
    },
  };

  /** Set up `map`, then unpack `data` and hand it to the function that `setup.kind` names. */
  async function start(map, setup, addedLayers, data) {
    const root = map.getContainer().closest(".gk");
    prepare(map);
    keepFitted(map, setup.bounds);
    const control = L.control.layers({}, {}, { collapsed: root.clientWidth < 640 }).addTo(map);
    L.control.zoom({ position: "bottomright" }).addTo(map);
    L.control.scale({ maxWidth: 120 }).addTo(map);
    const offer = (layer, name) => control.addOverlay(layer, asHtml(name));
    const streets = basemap(setup.basemap);
    streets.on("add remove", ({ type }) => root.classList.toggle("gk-on-tiles", type === "add"));

    await geoknn.unpack(data);
    geoknn.kinds[setup.kind]({ map, root, data, offer, streets, setup });
    for (const { name, variable } of addedLayers) {
      if (window[variable]) offer(window[variable], name);
    }
    offer(streets, setup.basemap.label);
    if (setup.basemap.on) streets.addTo(map);
    root.classList.add("gk-ready");
  }

  geoknn.kinds ??= {};
  Object.assign(geoknn, { element, toLatLng, toPlane, figure, percent, distance });
  Object.assign(geoknn, { tooltip, tipRow, basemap, prepare, start });
})();
