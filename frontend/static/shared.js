// The modules that JupyterLab shares with its plugins. A plain `import` cannot reach them.

/**
 * Those that we use. Each is also a development dependency, for its types.
 *
 * @typedef {{
 *   "@codemirror/language": typeof import("@codemirror/language"),
 *   "@codemirror/state": typeof import("@codemirror/state"),
 *   "@codemirror/view": typeof import("@codemirror/view"),
 *   "@jupyterlab/apputils": typeof import("@jupyterlab/apputils"),
 *   "@jupyterlab/cells": typeof import("@jupyterlab/cells"),
 *   "@jupyterlab/codemirror": typeof import("@jupyterlab/codemirror"),
 *   "@jupyterlab/notebook": typeof import("@jupyterlab/notebook"),
 *   "@jupyterlab/services": typeof import("@jupyterlab/services"),
 *   "@jupyterlab/ui-components": typeof import("@jupyterlab/ui-components"),
 *   "@lezer/common": typeof import("@lezer/common"),
 * }} Modules
 */

/** @typedef {<Name extends keyof Modules>(name: Name) => Promise<Modules[Name]>} Shared */
/** @typedef {import("@jupyterlab/application").JupyterFrontEndPlugin<void>} Plugin */
/** @typedef {{ loaded?: unknown, get(): Promise<() => unknown> }} Copy */
/** @typedef {Record<string, Record<string, Copy>>} Scope Copies, by name and then version. */

/**
 * @param {Scope} scope
 * @returns {Shared}
 */
export function sharedFrom(scope) {
  return async (name) => {
    // Another extension may offer a copy too. Tokens only work from the one that the page runs.
    const copies = Object.values(scope[name] ?? {});
    const copy = copies.find((each) => each.loaded) ?? copies[0];
    if (!copy) throw new Error(`This page does not share ${name}.`);
    return /** @type {Modules[typeof name]} */ ((await copy.get())());
  };
}
