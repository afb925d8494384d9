// The maps inside the two reports.
(() => {
  "use strict";
  const { Painting, Shapes, Dots, figure, tipRow } = geoknn;

  geoknn.kinds.home_report = ({ map, data }) => {
    map.scrollWheelZoom.disable();
    geoknn.ground(new Shapes(data.land), new Dots(data.sales)).addTo(map);
    const dots = new Dots(data.points);
    const sales = data.weights.map((weight, i) => ({ at: dots.latLng(i + 1), weight }));
    if (dots.x.length) geoknn.drawComparables(map, dots.latLng(0), sales, data.numbered);
  };

  geoknn.kinds.backtest_report = ({ map, data }) => {
    map.scrollWheelZoom.disable();
    const { scale, classes, errors } = data;
    const dots = new Dots(data.points);
    const paint = (context, view) => {
      const shown = dots.within(view);
      const radius = Math.min(6, 1.25 * Dots.radius(shown.length, view));
      dots.paint(context, view, shown, scale.colours, (i) => classes[i], { radius });
    };
    geoknn.ground(new Shapes(data.land)).addTo(map);
    new Painting(paint, { depth: 1, sharp: true }).addTo(map);
    const tip = geoknn.tooltip(map);
    map.on("mouseout movestart", () => tip());
    map.on("mousemove click", ({ latlng, containerPoint }) => {
      const i = dots.at(map, latlng, 9);
      if (i < 0) tip();
      else tip(containerPoint, tipRow("Value against price", figure(errors[i], scale.unit, true)));
    });
  };
})();
