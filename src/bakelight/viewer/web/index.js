// The viewer's entry point, which registers the <bake-light> element.

import { BakeLight } from "./element/element.js";

// A page with several pasted snippets runs this script several times.
if (!customElements.get("bake-light")) customElements.define("bake-light", BakeLight);
