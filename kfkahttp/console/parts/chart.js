import {html} from './preact.js';
import {Time} from './text.js';

/** Draws points, each with a time in milliseconds and a value. The line breaks where two are over maxGap apart. */
export function Chart({title, points, format, maxGap = Infinity, empty}) {
  if (points.length < 2) return html`<figure><figcaption>${title}</figcaption><p class="note">${empty}</p></figure>`;
  const first = points[0].time;
  const last = points.at(-1).time;
  const peak = Math.max(...points.map(point => point.value));
  const x = point => 100 * (point.time - first) / (last - first);
  const y = point => 98 - 94 * point.value / (peak || 1);
  const stretches = [];
  points.forEach((point, i) => {
    if (i === 0 || point.time - points[i - 1].time > maxGap) stretches.push([]);
    stretches.at(-1).push(point);
  });
  const line = stretch => stretch.map(point => `${x(point)},${y(point)}`).join(' ');
  const summary = `now ${format(points.at(-1).value)}, peak ${format(peak)}`;
  return html`<figure>
    <figcaption>${title} <span class="quiet">peak ${format(peak)}</span></figcaption>
    <svg viewBox="0 0 100 100" preserveAspectRatio="none" role="img" aria-label=${`${title}: ${summary}`}>
      ${stretches.map(stretch => html`
        <polygon points=${`${x(stretch[0])},100 ${line(stretch)} ${x(stretch.at(-1))},100`} />
        <polyline points=${line(stretch)} />`)}
    </svg>
    <div class="axis quiet"><${Time} of=${first} /><${Time} of=${last} /></div>
  </figure>`;
}
