import {html} from '../parts/preact.js';
import {ageOf, backlogOf, Health, useConsumers, worstFirst} from '../parts/health.js';
import {Loaded} from '../parts/resource.js';
import {link} from '../parts/route.js';
import {Table} from '../parts/table.js';
import {Line, Name} from '../parts/text.js';

const linkOf = consumer => link('consumer', {name: consumer.name});

const columns = [
  {title: 'Consumer', cell: consumer => html`<a href=${linkOf(consumer)}><${Name} of=${consumer.name} /></a>`},
  {title: 'State', cell: consumer => html`<${Health} consumer=${consumer} />`},
  {title: 'Backlog', class: 'number', cell: backlogOf},
  {title: 'Oldest', class: 'number', cell: ageOf},
  {title: 'Members', class: 'number', cell: consumer => consumer.members},
  {title: 'Filter', cell: consumer => html`<${Line} of=${consumer.filter} />`},
];

export const ConsumerTable = ({consumers, empty}) => html`
  <${Table} id="consumers" columns=${columns} rows=${worstFirst(consumers)} keyOf=${consumer => consumer.name} linkOf=${linkOf} empty=${empty} />`;

export function Consumers({grant}) {
  return html`
    <h1>Consumers</h1>
    <${Loaded} resource=${useConsumers(grant)}>
      ${consumers => html`<${ConsumerTable} consumers=${consumers} empty="There are no consumers. A program creates one with consumer.Open." />`}
    <//>`;
}
