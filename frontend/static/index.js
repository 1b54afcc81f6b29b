// The list of plugins. Each module exports `plugin(shared)`, which gives one.

/** @import { Plugin, Scope, Shared } from "./shared.js" */
import { sharedFrom } from "./shared.js";

/** @type {(() => Promise<{ plugin(shared: Shared): Promise<Plugin> }>)[]} */
const MODULES = [
  // Imported one by one, so that a module that fails takes no other with it.
  () => import("./code-buttons.js"),
  () => import("./insert.js"),
  () => import("./live.js"),
  () => import("./prose.js"),
];

/** @param {Scope} scope */
export async function plugins(scope) {
  const shared = sharedFrom(scope);
  const loading = MODULES.map(async (load) => {
    try {
      return [await (await load()).plugin(shared)];
    } catch (error) {
      console.error("notebook-chat: a plugin did not load.", error);
      return [];
    }
  });
  return (await Promise.all(loading)).flat();
}
