// How a consumer is doing: now, and over the time for which the console has been open.
import {html} from './preact.js';
import {get} from './api.js';
import * as format from './format.js';
import {useResource} from './resource.js';

export const refreshInterval = 2000;
const slowAfterSeconds = 60;
const keptSamples = 900;
const samples = new Map();

export const samplesOf = name => samples.get(name) ?? [];

export function noteSample(consumer) {
  const sample = {time: Date.now(), lag: consumer.lag, age: consumer.oldest_seconds};
  samples.set(consumer.name, [...samplesOf(consumer.name).slice(-keptSamples), sample]);
  return consumer;
}

/** Without the right to list all, a worker's token sees those that it works for. */
export function useConsumers(grant) {
  const ifItExists = error => error.status === 404 ? [] : Promise.reject(error);
  const load = async signal => {
    if (grant.admin) return (await get('consumers', {}, signal)).consumers;
    return (await Promise.all(grant.consumers.map(name => get('consumer', {name}, signal).catch(ifItExists)))).flat();
  };
  return useResource('consumers', async signal => (await load(signal)).map(noteSample), {every: refreshInterval});
}

/** Returns all that is wrong with a consumer, worst first. */
export function troublesOf(consumer) {
  const isHeldUp = consumer.lost || consumer.paused || consumer.failing > 0 || consumer.members === 0;
  return [
    consumer.lost && {level: 'bad', text: 'history lost'},
    consumer.failing > 0 && {level: 'bad', text: `${format.count(consumer.failing)} failing`},
    consumer.members === 0 && consumer.lag > 0 && {level: 'bad', text: 'not running'},
    consumer.paused && {level: 'warn', text: 'paused'},
    !isHeldUp && consumer.oldest_seconds > slowAfterSeconds && {level: 'warn', text: 'slow'},
    consumer.dead_letters > 0 && {level: 'warn', text: format.several(consumer.dead_letters, 'dead letter')},
  ].filter(Boolean);
}

export function worstFirst(consumers) {
  const rank = consumer => ['bad', 'warn', undefined].indexOf(troublesOf(consumer)[0]?.level);
  return consumers.toSorted((a, b) => rank(a) - rank(b));
}

export function Health({consumer}) {
  const troubles = troublesOf(consumer);
  const badges = troubles.length > 0 ? troubles : [{level: 'good', text: consumer.members > 0 ? 'healthy' : 'idle'}];
  return html`<span class="badges">${badges.map(({level, text}) => html`<span class=${'badge ' + level}>${text}</span> `)}</span>`;
}

export const backlogOf = consumer => format.count(consumer.lag, consumer.estimated);

export const ageOf = consumer => consumer.lag > 0 ? format.duration(consumer.oldest_seconds) : '–';
