// A value in an html`…` template is always text, and never markup.
import htm from '../libraries/htm.js';
import {h} from '../libraries/preact.js';

export {render} from '../libraries/preact.js';
export {useEffect, useMemo, useRef, useState} from '../libraries/hooks.js';
export const html = htm.bind(h);
