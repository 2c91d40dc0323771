// The template tag that the workbench's pages are written in. It knows nothing of their state.

import htm from "./vendor.htm.js";
import { h } from "./vendor.preact.js";

export const html = htm.bind(h);
